"""Feature maps: functions from raw rows to hidden outputs, drawn or built without gradients."""

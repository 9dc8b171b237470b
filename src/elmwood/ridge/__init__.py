"""The ridge readout: sufficient statistics of the hidden outputs, and the solve for its weights."""

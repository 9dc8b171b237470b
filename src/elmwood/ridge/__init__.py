"""From the sums to a ridge readout, with the penalty of least leave-one-out error."""

"""PI and PID settings from a model."""

"""Reservoirs, their compiled kernels and readouts, and the model."""

"""Vector kernels, least squares and the spectral radius."""

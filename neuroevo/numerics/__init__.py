"""Fast arithmetic that knows nothing of models. Families get `kernel` and `spectral_radius` as public names.

compiling    Numba's cache, made to notice every source that a kernel reaches
simd         the decorators for kernels, aligned arrays, vector operations and a small matrix product
readout      Gram matrices and QR factors that grow a block of rows at a time, and their least squares
spectrum     the spectral radius
lags         a long past as means over widening windows
"""

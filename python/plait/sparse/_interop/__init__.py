"""Views between tensors and the arrays of NumPy, SciPy, CuPy, PyTorch and JAX."""

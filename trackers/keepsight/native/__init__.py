"""How kernels are built: compilation, explicit vectors and random numbers."""

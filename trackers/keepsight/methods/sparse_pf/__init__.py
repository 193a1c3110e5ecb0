"""Sparse-PF: two-stage sparse representation in a particle filter."""

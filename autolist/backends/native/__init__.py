"""Kernels as a part of a JAX program: which loops become one, and how they are transformed."""

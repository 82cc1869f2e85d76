"""Kernels for NVIDIA's GPUs, in which each example or independent iteration is a thread."""

"""The code generator that CPU and CUDA kernels share: from a jaxpr to the text of LLVM."""

"""The native back end: a nest's `lax` form, compiled by LLVM and run as one call from XLA."""

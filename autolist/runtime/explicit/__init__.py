"""The immutable lists: `TensorArray` and `list_ops`."""

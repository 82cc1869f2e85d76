"""The operations of `list` on staged elements, and `TensorList`."""

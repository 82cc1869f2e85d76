"""Lists whose elements live in arrays."""

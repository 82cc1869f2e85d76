"""From JAX's operations on arrays to loops over single numbers."""

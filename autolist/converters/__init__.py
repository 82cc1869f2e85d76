"""Tree -> tree, one pass a construct. Nothing here imports JAX or the runtime."""

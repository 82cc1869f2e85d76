"""Python and NumPy numbers whose values are not known while tracing."""

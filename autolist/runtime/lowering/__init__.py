"""From a traced loop body to an XLA loop. Knows nothing of Python objects."""

"""Python's calls, reads and stores, for values that may be staged."""

"""Branches and jumps on conditions that are not known while tracing."""

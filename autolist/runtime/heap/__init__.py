"""The user's objects and arrays: who made them, who holds them, and what a trace has changed."""

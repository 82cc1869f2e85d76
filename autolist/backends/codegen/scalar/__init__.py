"""A kernel as loops over single numbers: its form, its optimisations, and its text for LLVM."""

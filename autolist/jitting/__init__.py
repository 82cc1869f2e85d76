"""`autolist.jit`: a whole function as one cached program, with NumPy's meaning.

A call lists all that the function can read (`inputs.py`), and finds the program for that
(`function.py`). A program is traced on copies, and is pure: its results say what to return and what
to change (`outputs.py`). So whatever goes wrong, the user's objects are as they were, and the
function itself can still run in Python.

A direct call under `convert` that repeats is cached in the same way (`direct_calls.py`).
"""

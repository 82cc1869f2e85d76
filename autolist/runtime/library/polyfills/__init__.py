"""Library functions written again in plain Python, which is converted like the user's.

Any function in this folder that a polyfill calls is converted too. Errors name the user's line.
"""

"""The types of staged state, and the stand-ins for list elements and for alternatives."""

"""Rewrites of a traced program that leave its meaning alone."""

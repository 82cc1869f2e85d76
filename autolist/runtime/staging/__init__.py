"""Tracing Python control flow without changing its meaning."""

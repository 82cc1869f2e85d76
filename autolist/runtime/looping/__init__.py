"""Staging a loop: tracing its body, planning its state, and handing it to a back end."""

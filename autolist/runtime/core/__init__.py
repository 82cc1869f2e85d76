"""What every other part stands on: the current call, staged values, refusals and array helpers."""

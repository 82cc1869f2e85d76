"""What every other part stands on: the current call, the journal, refusals and array helpers."""

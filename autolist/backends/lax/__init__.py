"""The back end that makes `lax.scan` and `lax.while_loop`."""

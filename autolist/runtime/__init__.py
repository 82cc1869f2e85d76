"""What generated code calls. Never imports the converters."""

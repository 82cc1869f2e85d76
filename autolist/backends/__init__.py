"""What runs a traced loop."""

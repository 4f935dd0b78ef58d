"""What is learned about a fitted model."""

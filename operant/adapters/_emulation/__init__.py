"""Python environments behind the vector interface."""

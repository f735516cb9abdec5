"""Beliefs: a filter for each observer and each object that it may see."""

"""Plays episodes on a batch of worlds."""

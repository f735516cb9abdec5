"""Draws worlds and trajectories."""

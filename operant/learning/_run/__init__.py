"""The run around the algorithm: its arguments, its loop and its folder."""

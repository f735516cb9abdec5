"""Shows a run while it plays, in a terminal or a browser."""

"""The commands that callers write. ``operant.engine.commands`` carries them out."""

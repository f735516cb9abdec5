"""The parts of ``operant baselines``."""

"""Helpers that every part of Operant may use. They import nothing else of ours."""

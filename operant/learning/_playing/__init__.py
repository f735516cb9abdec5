"""Plays native and emulated worlds with policies."""

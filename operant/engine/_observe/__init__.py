"""Turns fields into arrays with a row for each world."""

"""The file format of replay logs."""

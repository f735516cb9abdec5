"""Policies to and from PyTorch, and to ONNX."""

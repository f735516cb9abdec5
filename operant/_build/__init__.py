"""Compiles Cython, both Operant's own and users' kernels.

``setup.py`` imports this package before anything is built, so it uses nothing compiled.
"""

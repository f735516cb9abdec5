"""From a .pyx file to a module: reading its sources, compiling them, caching the build and importing it."""

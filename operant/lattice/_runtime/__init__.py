"""The kernels, and what compiles a description into the tables that they run."""

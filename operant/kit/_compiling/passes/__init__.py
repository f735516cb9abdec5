"""Stages that Operant adds to Cython's compiler. They read the typed tree, and add guards to the C."""

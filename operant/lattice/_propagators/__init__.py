"""The propagators that ship with Operant, and how any propagator declares its fields."""

"""What a user gives the engine: a lattice, a task, or one of them for each world."""

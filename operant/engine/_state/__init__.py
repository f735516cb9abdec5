"""What a world consists of, and what is done with that: undo, snapshots and hashes."""

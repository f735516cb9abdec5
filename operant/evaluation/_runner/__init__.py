"""Sets a run up and puts it away, in this process or over Ray."""

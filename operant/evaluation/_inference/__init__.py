"""Gets actions from a model: its inputs, its calls and the queues of its action chunks."""

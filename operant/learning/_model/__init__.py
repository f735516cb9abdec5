"""The shape of a policy: how spaces become its inputs and outputs, and which arrays it has."""

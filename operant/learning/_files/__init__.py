"""The policy file, and the safetensors container that it shares with checkpoints."""

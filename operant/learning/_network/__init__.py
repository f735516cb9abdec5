"""The compiled network: its forward and backward passes on blocks of rows, and the actions that it draws."""

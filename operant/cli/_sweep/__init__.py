"""``operant train --seeds``: the same run for many seeds, here or on a Ray cluster."""

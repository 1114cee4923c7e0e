"""Batched MuJoCo behind one protocol, on CPU threads or on a GPU."""

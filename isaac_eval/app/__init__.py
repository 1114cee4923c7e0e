"""The jobs, a file for each command, and what they share. `api` and `cli` are thin fronts on them."""

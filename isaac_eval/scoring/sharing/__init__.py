"""How the scorer shares the CPU with other programs. `Pace`, in pacing.py, decides by these."""

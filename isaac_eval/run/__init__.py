"""What is played: a request, what its run remembers, and the RunSpec that the two resolve to."""

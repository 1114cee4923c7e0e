"""Episodes, their statistics, and the choice of the best."""

"""What a run's scores amount to: their reader and writer, the keeper of the best, its caveats and its verdict."""

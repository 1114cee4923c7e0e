"""What a scorer tells its ledger and its reporters: results, the best, and what it is doing."""

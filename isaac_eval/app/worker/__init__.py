"""The eval worker: a scorer in a child process, which training supervises, and what follows when it ends."""

"""The output folder: its layout, its lock, the types of its records, and writes that a kill cannot tear."""

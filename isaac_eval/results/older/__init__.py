"""Reads what earlier releases stored about a run, and gives it to the other modules in today's form."""

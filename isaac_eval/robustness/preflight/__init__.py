"""Scripted manoeuvres, and what a policy does to its motors in them."""

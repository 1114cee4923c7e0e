"""Imports and runs the code of a checkout, apart from this process's own and without changing the checkout."""

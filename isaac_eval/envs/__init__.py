"""The Env protocol, and one module for each simulator, imported only when chosen."""

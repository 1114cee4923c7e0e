"""The project's own rsl_rl, which the installed one must not replace."""

"""The C++ controller that unitree_rl_lab and unitree_rl_mjlab share, and the files that it loads."""

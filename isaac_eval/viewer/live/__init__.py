"""The envs and policies that are simulated for the viewer. Importing its modules may load torch."""

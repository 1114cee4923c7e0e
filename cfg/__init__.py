"""Hydra's config tree, installed as isaac_eval.cfg."""

"""A project's own Isaac Gym task, run from the checkout that `source=` names."""

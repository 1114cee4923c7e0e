"""Isaac Gym's tensor API over MuJoCo, on which a project's own task runs unchanged."""

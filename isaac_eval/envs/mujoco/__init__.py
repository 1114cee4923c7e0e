"""The built-in simulator: our own tasks and rebuilt ones, on MuJoCo."""

"""From a contract and a robot to a MuJoCo model. It runs once, on the host, and needs no torch."""

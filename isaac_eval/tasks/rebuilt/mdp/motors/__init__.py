"""The standard motors that MuJoCo's actuators cannot express, and so are computed between the physics steps."""

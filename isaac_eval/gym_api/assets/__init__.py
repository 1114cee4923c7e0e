"""Assets: what Isaac Gym makes of a URDF, an MJCF or a solid."""

"""How large a robot may be. Each limit is several times what robots in use have, and bounds the time to load one."""

from __future__ import annotations

MOST_LINKS = 1000
MOST_SHAPES = 5000
MOST_IN_A_CHAIN = 200  # links from the base to a tip
MOST_MJCF_ELEMENTS = 20_000
MOST_FACES = 500_000  # of one collision mesh, whose convex hull MuJoCo finds at each compile
MOST_FACES_IN_ALL = 2_000_000  # of all collision meshes
MOST_DRAWN_FACES = 5_000_000  # of all visual meshes; the rest are drawn as simple shapes


def require_at_most(most: int, count: int, what: str) -> None:
    """Raises ValueError where a robot has too many of something."""
    if count > most:
        stated = f"{count:,}" if count < 10**12 else "over a trillion"
        raise ValueError(f"it has {stated} {what}, and the limit is {most:,}")


def large_mesh(name: str, cause: Exception) -> ValueError:
    """The error for a collision mesh that is over a limit."""
    return ValueError(f"the collision mesh {name} is too large: {cause}. Only its convex hull collides, so simplify it")

"""What a policy observes, and a real robot cannot measure. Importing this loads neither torch nor MuJoCo."""

from __future__ import annotations

from isaac_eval.tasks.rebuilt.contract import Contract

# A robot has an IMU and an encoder on each joint. These terms need more.
_UNMEASURED = {
    "base_lin_vel": "the base's linear velocity",
    "base_height": "the base's height above the ground",
    "height_scan": "the height of the ground around it",
    "motion_anchor_pos_b": "its own place in the world",
}


def unmeasured(contract: Contract) -> dict[str, str]:
    """A sentence for each observation that an IMU and the joints' encoders cannot supply, by its name."""
    found = {}
    for each in contract.observations:
        if each.term in _UNMEASURED:
            name = each.name if each.name == each.term else f"{each.name} ({each.term})"
            found[each.name] = f"The policy observes {name}, and the robot does not measure {_UNMEASURED[each.term]}."
    return found

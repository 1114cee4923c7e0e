"""How often `isaac-eval check` passes a policy whose true figure just misses its limit.

python -m tools.simulate_check [TRIALS]
"""

import sys

import numpy as np

from isaac_eval.robustness.requirements import Requirement, difference, interval_of, looks
from isaac_eval.rollout.statistics import ENDINGS, Episodes
from tools.simulate_margins import ROBOTS, true_margin

COUNTS = looks(64, 1024)
FALL_RATES = (0.005, 0.01, 0.02, 0.05, 0.2, 0.5)


def draw(random, fall_rate, scale=1.0):
    """A walk earns about 28 with an error of 0.1. A fall comes at any time, and has an error of 0.5."""
    fell, lasted = random.random(COUNTS[-1]) < fall_rate, random.random(COUNTS[-1])
    share = np.where(fell, lasted, 1.0)
    errors = np.where(fell, 0.5, 0.1) * random.gamma(8, 1 / 8, len(fell))
    returns = scale * share * (30 - random.gamma(2, 1, len(fell)))
    endings = np.where(fell, ENDINGS.index("terminated"), ENDINGS.index("timed out"))
    return lambda count: Episodes(
        returns[:count], 1000 * share[:count], endings[:count], {"velocity_error": errors[:count]}
    )


def truths(fall_rate):
    return {
        "min.return": 28 * (1 - fall_rate / 2),
        "max.fall_rate": fall_rate,
        "max.velocity_error": 0.1 + 0.4 * fall_rate,
    }


def passes(requirement, bounds_at):
    verdicts = (requirement.verdict(bounds_at(count)) for count in COUNTS)
    return next((verdict for verdict in verdicts if verdict != "undecided"), "undecided") == "passed"


def pass_rate(name, fall_rate, trials, slack=0.0):
    """With the limit at the truth, or a share `slack` of it on the easy side."""
    random, passed = np.random.default_rng(0), 0
    for _ in range(trials):
        if name == "baseline":
            own, other = draw(random, fall_rate, 0.95 + slack), draw(random, fall_rate)
            requirement = Requirement(name, True, "return", "nominal", -0.05 * truths(fall_rate)["min.return"])
            passed += passes(requirement, lambda count: difference(own(count), other(count), len(COUNTS))[1])  # noqa: B023
        else:
            limit = truths(fall_rate)[name] * (1 + (slack if name.startswith("max") else -slack))
            requirement, own = Requirement.parse(name, limit, ["nominal"]), draw(random, fall_rate)
            passed += passes(requirement, lambda count: interval_of(requirement.figure, own(count), len(COUNTS)))  # noqa: B023
    return passed / trials


def margin_pass_rate(robot, trials, slack=0.0):
    """As `pass_rate`, for a limit on the margin of a robot of tools.simulate_margins."""
    random = np.random.default_rng(0)
    requirement = Requirement.parse("min.margin/payload", true_margin(robot) * (1 - slack), ["nominal"])
    return sum(robot.search(random).judge(requirement, COUNTS[1:-1])["passed"] for _ in range(trials)) / trials


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 2000
    print(f"{'falls':20}", *(f"{rate:6.1%}" for rate in FALL_RATES))
    for name in (*truths(0), "baseline"):
        print(f"{name:20}", *(f"{pass_rate(name, rate, trials):6.1%}" for rate in FALL_RATES), flush=True)
    for name, robot in ROBOTS.items():  # a quarter as many, since each is a whole search
        print(f"min.margin/payload   {margin_pass_rate(robot, trials // 4):6.1%}  {name}", flush=True)

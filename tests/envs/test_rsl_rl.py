import pytest
import torch

import tests.envs.stand_in_legged_gym  # noqa: F401  # registers its task
from isaac_eval import UsageError
from isaac_eval.envs.request import EnvRequest
from isaac_eval.envs.rsl_rl.env import RslRlEnv, make_env
from tests.envs.contract import EnvContract
from tests.trainers.rsl_rl import point_env


def built(name, origin="rsl_rl", **settings):
    return make_env(EnvRequest(name, {}, 4, origin=origin, trainer_settings=settings))


class TestWithGroupsAndNoReset(EnvContract):
    name = f"{point_env.__name__}:Point"

    def make(self):
        return built(self.name)


class TestVersion2(TestWithGroupsAndNoReset):
    name = f"{point_env.__name__}:PointOfVersion2"


class TestLeggedGymStandIn(TestWithGroupsAndNoReset):
    name = "point"


def test_groups_are_joined_in_the_order_of_the_config():
    parts = [built(TestWithGroupsAndNoReset.name, observation_groups=[name]).reset(3) for name in ("extra", "policy")]
    joined = built(TestWithGroupsAndNoReset.name, observation_groups=["extra", "policy"]).reset(3)
    assert torch.equal(joined, torch.cat(parts, dim=1))
    assert torch.equal(built(TestWithGroupsAndNoReset.name, preferred_group="extra").reset(3), parts[0])
    assert torch.equal(built(TestWithGroupsAndNoReset.name, preferred_group="actor").reset(3), parts[1])


def test_legged_gyms_curriculum_is_off():
    env = built("point")
    starts = env.reset(0)[:, 0]
    for _ in range(100):
        step = env.step(torch.zeros(4, 1))
    assert max(starts.abs().max(), step.observation[:, 0].abs().max()) < 1.02
    assert "saves no settings" in env.spec.assumptions[0]
    assert "curriculum is off" in env.spec.assumptions[1]


def test_without_time_outs_the_clock_tells_them_from_falls():
    class FiniteHorizon(point_env.Point):
        def advance(self, actions):
            return *super().advance(actions)[:2], {}

    env = RslRlEnv(FiniteHorizon(2), {}, "cpu")
    env.reset(0)
    steps = [env.step(torch.tensor([[0.0], [9.0]])) for _ in range(point_env.LENGTH)]
    assert steps[-1].truncated.tolist() == [True, False]
    assert steps[-1].terminated.tolist() == [False, True]


class Endless(point_env.Point):
    max_episode_length = 3


class WithHistory(point_env.Point):
    def step(self, actions):
        return *super().step(actions), None, None


@pytest.mark.parametrize(
    ("name", "more", "complaint"),
    [
        ("pont", {}, "Did you mean point"),
        ("not_imported:make", {}, r"imports=\[not_imported\]"),
        (f"{__name__}:missing", {}, "has no function missing"),
        (f"{__name__}:Endless", {}, "did not start new episodes"),
        (f"{__name__}:WithHistory", {}, "returns 6 values"),
        (TestWithGroupsAndNoReset.name, {"observation_groups": ["camera"]}, "group camera.*only policy, extra"),
        (TestWithGroupsAndNoReset.name, {"origin": "isaaclab"}, "records none of its own"),
    ],
)
def test_what_does_not_fit_is_refused_by_name(name, more, complaint):
    with pytest.raises(UsageError, match=complaint):
        built(name, **more)

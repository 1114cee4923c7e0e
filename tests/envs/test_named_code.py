"""A saved config reaches no code that the user has not named. The env is a stand-in for one that would obey it."""

import pytest
import yaml
from rl_games.common import env_configurations, vecenv

from tests import toys
from tests.support import run_cli

given = []


def obedient(_name, count, **arguments):
    given.append(arguments)
    return toys.Toy(count)


vecenv.register("OBEDIENT", obedient)
env_configurations.register("obedient", {"vecenv_type": "OBEDIENT"})


def play(folder, arguments, *words):
    run = toys.toy_run(folder)
    config = yaml.safe_load((run / "toy.yaml").read_text())
    config["params"]["config"].update(env_name="obedient", env_config=arguments)
    (run / "toy.yaml").write_text(yaml.safe_dump(config))
    toys.save_constant(run, 1)
    given.clear()
    return run_cli("play", run, "headless=True", "eval.episodes=2", "eval.retest_episodes=0", *words)


@pytest.mark.parametrize(
    ("arguments", "module"),
    [
        ({"wrapper": {"_target_": "os.getcwd"}}, "os"),
        ({"entry_point": "os:getcwd"}, "os"),
        ({"levels": ["planted:Env-v0"]}, "planted"),
        ({"wrappers": [{"_target_": "tests.toys.os.getcwd"}]}, "tests.toys.os"),
    ],
)
def test_code_that_only_the_config_names_is_refused_with_the_setting_that_allows_it(arguments, module, tmp_path):
    status, output = play(tmp_path, arguments, "imports=[tests.toys]")
    assert (status, given) == (2, [])
    assert f"imports=[{module}]" in output


def test_a_target_in_a_package_that_the_user_named_is_passed_on_and_rays_settings_are_not(tmp_path):
    arguments = {"wrapper": {"_target_": "tests.toys.Toy"}, "device": "cuda:0", "ray_config": {"num_cpus": 1}}
    status, output = play(tmp_path, arguments, "imports=[tests.toys]")
    assert status == 0, output
    assert set(given[0]) == {"wrapper", "device", "seed"}

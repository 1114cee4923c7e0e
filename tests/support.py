"""What tests share: running the product as its user does, and small runs to point it at."""

import contextlib
import io
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import pytest
import yaml

REPO = Path(__file__).resolve().parents[1]
SHARED_RUNS = REPO.parent / "shared" / "runs"
needs_shared_runs = pytest.mark.skipif(not SHARED_RUNS.is_dir(), reason="the real runs are not beside the checkout")


def checkout_in(variable):
    """The public project's checkout that this environment variable names. Without one, the test is skipped."""
    if not os.environ.get(variable):
        pytest.skip(f"needs a checkout in {variable}")
    return Path(os.environ[variable]).absolute()


def wait_until(condition, what="", timeout=180):
    """The condition's first true value. The timeout only ends a test that would hang."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"never happened: {what() if callable(what) else what}"
        time.sleep(0.02)
    return value


class Program:
    """A process of ours, such as Program("player.py", "headless=True", ...). Leaving the block kills what is left."""

    def __init__(self, script, *arguments, cwd, env=None, own_session=True):
        self._log = tempfile.NamedTemporaryFile(suffix=".log")  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, script if script.startswith("-") else str(REPO / script), *map(str, arguments)],
            cwd=cwd,
            env={**os.environ, "PYTHONPATH": str(REPO), **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=subprocess.STDOUT,
            start_new_session=own_session,
        )

    @property
    def output(self):
        return Path(self._log.name).read_text(errors="replace")

    def wait_for(self, condition):
        """Until this text is printed, or this function holds, while the program lives."""
        holds = condition if callable(condition) else lambda: condition in self.output
        wait_until(lambda: holds() or self.process.poll() is not None, lambda: f"{condition}\n{self.output}")
        value = holds()
        assert value, f"ended before {condition}\n{self.output}"
        return value

    def wait(self):
        wait_until(lambda: self.process.poll() is not None, lambda: f"its end\n{self.output}", timeout=500)
        return self.process.returncode

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)
        return self.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()


def gives_way(process, reserve=0):
    """Whether all threads of this psutil process but `reserve` have idle priority, on the last half of our cores."""
    cores = sorted(os.sched_getaffinity(0))
    spare = set(cores[-max(1, len(cores) // 2) :])
    with contextlib.suppress(ProcessLookupError):  # a thread has just ended
        threads = [thread.id for thread in process.threads()]
        states = {each: (os.sched_getscheduler(each), os.sched_getaffinity(each)) for each in threads}
        others = [each for each in threads if states[each] != (os.SCHED_IDLE, spare)]
        return len(others) == reserve and process.pid not in others
    return False


def run_program(script, *arguments, cwd, status=0, env=None):
    """Its output, after checking its exit status."""
    with Program(script, *arguments, cwd=cwd, env=env) as program:
        assert program.wait() == status, program.output
        return program.output


def run_cli(*arguments, output=None, errors=None):
    """(exit status, output) of `isaac-eval ...` in this process, which saves the imports' seconds."""
    import logging

    from isaac_eval.cli.main import main
    from isaac_eval.terminal import Terminal

    output, logger = output or io.StringIO(), logging.getLogger("isaac_eval")
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    no_ticks = mock.patch.object(Terminal, "tick")  # whose lines depend on how busy the machine is
    try:
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors or output), no_ticks:
            return main([str(argument) for argument in arguments]), output.getvalue()
    finally:
        logger.handlers.clear()
        logger.propagate = True
        for number, handler in handlers.items():
            signal.signal(number, handler)


def answer_of(*arguments):
    """(the document, standard error) of `isaac-eval ... json=True` in this process."""
    errors = io.StringIO()
    status, output = run_cli(*arguments, "json=True", errors=errors)
    document = json.loads(output)
    assert document["exit_status"] == status
    return document, errors.getvalue()


def results(run, **matching):
    """The whole lines of a run's results.jsonl, as strict JSON, that have these values."""
    path = Path(run) / "eval" / "results.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    parsed = [json.loads(line, parse_constant=lambda word: pytest.fail(f"{word} in results")) for line in lines]
    return [line for line in parsed if all(line.get(key) == value for key, value in matching.items())]


def scores(run, **matching):
    return results(run, kind="score", status="ok", **matching)


SIZES = {"Cartpole": (4, 1), "Ant": (60, 8), "Humanoid": (108, 21)}


def make_run(folder, task="Cartpole", *overrides):
    """A run folder with the config that `train.py task=...` saves, and no checkpoint yet."""
    from isaac_eval.cli.arguments import sort_arguments
    from isaac_eval.cli.config import compose_config
    from isaac_eval.trainers.rl_games.config_files import stamped

    fixed = {"sim_device": "cpu", "rl_device": "cpu", "simulator": "mujoco"}
    config = compose_config(sort_arguments([f"task={task}", *overrides]), fixed)
    (Path(folder) / "nn").mkdir(parents=True)
    (Path(folder) / "config.yaml").write_text(yaml.safe_dump(stamped(config)))
    return Path(folder)


def untrained_state(run, epoch, seed=None):
    """What rl_games would save for that run's network, with weights drawn from the seed, or else from the epoch."""
    import torch

    config = yaml.safe_load((Path(run) / "config.yaml").read_text())
    width, actions = SIZES[config["task"]["name"]]
    random = torch.Generator().manual_seed(epoch if seed is None else seed)
    model = {
        "running_mean_std.running_mean": torch.zeros(width, dtype=torch.float64),
        "running_mean_std.running_var": torch.ones(width, dtype=torch.float64),
        "running_mean_std.count": torch.ones((), dtype=torch.float64),
        "value_mean_std.running_mean": torch.zeros(1, dtype=torch.float64),
        "value_mean_std.running_var": torch.ones(1, dtype=torch.float64),
        "value_mean_std.count": torch.ones((), dtype=torch.float64),
        "a2c_network.sigma": torch.zeros(actions),
    }
    layers = []
    for index, units in enumerate(config["train"]["params"]["network"]["mlp"]["units"]):
        layers.append((f"actor_mlp.{2 * index}", units, width))
        width = units
    for name, outputs, inputs in (*layers, ("value", 1, width), ("mu", actions, width)):
        model[f"a2c_network.{name}.weight"] = torch.randn(outputs, inputs, generator=random) / inputs**0.5
        model[f"a2c_network.{name}.bias"] = torch.zeros(outputs)
    return {"model": model, "epoch": epoch, "frame": 1000 * epoch}


def save_untrained(run, epoch, name=None, seed=None):
    import torch

    path = Path(run) / "nn" / (name or f"last_ep_{epoch}.pth")
    torch.save(untrained_state(run, epoch, seed), path)
    return path

"""The viewer's process. app/worker/supervised.py starts it, and `isaac-eval view` runs it in place."""

from __future__ import annotations

import contextlib
import functools
import logging
import sys
from typing import TYPE_CHECKING, Callable, Iterator, Mapping, cast

from isaac_eval.app.scorer.activation_choice import with_tried_activation
from isaac_eval.app.scorer.score import config_check
from isaac_eval.cores import yield_cpu
from isaac_eval.errors import UsageError
from isaac_eval.processes.parent_pipe import ParentPipe
from isaac_eval.progress import doing
from isaac_eval.run.resolve import resolve
from isaac_eval.run.spec import RunSpec
from isaac_eval.settings import Job
from isaac_eval.store.records import ScoreSettings
from isaac_eval.store.seen import signature_of
from isaac_eval.trainers.protocol import NoConfig, RunConfig
from isaac_eval.trainers.registry import load_config, run_folder
from isaac_eval.user_modules import import_modules
from isaac_eval.viewer.loop import RunNotReady, ViewerLoop, cause_of
from isaac_eval.viewer.page.page import Page
from isaac_eval.viewer.server import Server
from isaac_eval.viewer.session import Session, ViewerSetup

if TYPE_CHECKING:
    from isaac_eval.envs.protocol import Env

log = logging.getLogger("isaac_eval.app.view")  # as a child process, __name__ is __main__


def _config(job: Job) -> RunConfig:
    """The run's config. Raises RunNotReady while it has none that can be read."""
    try:
        return load_config(job)
    except UsageError as error:
        run = run_folder(job)
        begun = not isinstance(error, NoConfig) or run.checkpoints()
        raise RunNotReady(str(error) if begun else f"Waiting for a run to appear in {run.root}.") from None


def _watch_config(job: Job) -> Callable[[], bool]:
    """Tells whether the config's files have changed since this call. Isaac Lab saves two, side by side."""
    path = _config(job).path or run_folder(job).root / "config.yaml"
    files = {path, *path.parent.glob(f"*{path.suffix}")} if path.suffix else {path}
    before = [signature_of(file) for file in files]
    return lambda: [signature_of(file) for file in files] != before


@doing("Building what the viewer plays")
def build_setup(job: Job) -> ViewerSetup:
    """All that the viewer needs to play the job's run."""
    resolved = resolve(job, _config(job), job.viewer.native)
    if not resolved.run.out.activation.exists():  # later trials are the scorer's
        resolved = with_tried_activation(resolved)
    config = resolved.config

    resolved.check_fit()

    import torch  # only now: `resolve` has seen to the order of imports

    from isaac_eval.viewer.live.simulation import Simulation
    from isaac_eval.viewer.live.twin import Twin

    torch.set_num_threads(1)
    # A few envs are no reason to use the training GPU.
    device = "cpu" if resolved.has_cpu_simulator else resolved.device
    make_env = functools.partial(
        resolved.make_env,
        num_envs=max(2, job.viewer.num_envs),  # a race needs two
        device=device,
        threads=1,
        pixels=True,
        native_viewer=job.viewer.native,
    )
    simulation = Simulation(make_env, config, job)
    warning = ""
    if job.viewer.twin or job.viewer.twin_task:
        try:
            simulation.twin = Twin(_second_env(resolved, make_env, simulation.env), simulation.env)
            simulation.reset()
        except Exception as error:  # the user's own code, or a simulator that allows no second one
            simulation.twin, warning = None, f"No second env: {cause_of(error)}"
            log.warning("%s", warning)
    per_step = config.training.frames_per_step(simulation.env.spec.num_agents)
    own = resolved.on("cpu") if resolved.is_auto else resolved  # a GPU's settings_id follows from the CPU's
    settings = cast(ScoreSettings, own.measured())
    return ViewerSetup(simulation, own.settings_id, settings, config_check(resolved), per_step, warning)


def _second_env(resolved: RunSpec, make_env: Callable[[Mapping[str, object]], Env], first: Env) -> Env:
    settings = resolved.job.viewer
    if settings.twin:
        return twin_factory(settings.twin)(first)
    check_twin_task(resolved)
    return make_env(settings.twin_task)


def twin_factory(name: str) -> Callable[[Env], Env]:
    """The user's function `module:function`. Its name is from the command line, never from the run folder."""
    module, _, function = name.partition(":")
    try:
        import_modules([module])
    except UsageError as error:
        raise UsageError(str(error).replace("imports=", "viewer.twin=")) from None
    factory = getattr(sys.modules[module], function, None)
    if not callable(factory):
        raise UsageError(f"viewer.twin={name}, but {module} has no function {function}. Check the name.")
    return factory


def check_twin_task(resolved: RunSpec) -> None:
    resolved.played.tree(resolved.job.viewer.twin_task, "viewer.twin_task.")


@contextlib.contextmanager
def open_viewer(job: Job) -> Iterator[tuple[Server, ViewerLoop]]:
    """A viewer's server and loop. The page is served while the block runs, and comes alive with the loop's `run`."""

    def build() -> ViewerSetup:
        setup = build_setup(job)
        if job.gives_way:  # only now, since imports at idle priority can take a minute
            yield_cpu()
        return setup

    with contextlib.ExitStack() as stack:
        server = Server(job.viewer.host, job.viewer.port)
        stack.callback(server.stop)
        session = stack.enter_context(contextlib.closing(Session(job)))
        yield server, ViewerLoop(session, Page(server, session), build, lambda: _watch_config(job))


def view(job: Job) -> None:
    """Serves the viewer until a KeyboardInterrupt."""
    with open_viewer(job) as (server, loop):
        log.info("Viewer: %s", server.url)
        loop.run()


def main() -> None:
    pipe = ParentPipe()
    pipe.serve(lambda: view(pipe.job))


if __name__ == "__main__":
    main()

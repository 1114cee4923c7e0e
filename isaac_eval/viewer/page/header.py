"""The card over the scene: what is on show, how it is doing, and every state that a user should know of."""

from __future__ import annotations

import math
import time
from typing import TYPE_CHECKING, Iterator

from isaac_eval.outputs.console import caveat_lines, margin
from isaac_eval.outputs.differences import scenario_apart, settings_apart
from isaac_eval.settings import NOMINAL
from isaac_eval.terminal import number
from isaac_eval.viewer.checkpoint_loader import BEST, GHOST, MAIN, NEWEST, NOBODY, ONLY_FILE
from isaac_eval.viewer.drawing.arrows import COLOURS
from isaac_eval.viewer.keys import in_words
from isaac_eval.viewer.page.text import age, escaped
from isaac_eval.viewer.replay import ReplayPlayer
from isaac_eval.viewer.run_status import UNREAD, RunStatus
from isaac_eval.viewer.session import Session

if TYPE_CHECKING:
    from isaac_eval.viewer.live.simulation import Simulation

_TRAINER = {
    "training": ("good", "training"),
    "finished": ("plain", "training finished"),
    "stopped": ("warn", "training stopped"),
    "died": ("bad", "trainer died"),
}
_SCORER = {"": ("plain", "no scorer"), "stopped": ("plain", "scorer ended"), "died": ("bad", "scorer died")}
_ENDINGS = {
    "terminated": "The task ended it, as after a fall.",
    "timed out": "It lasted until the time limit.",
    "capped": "It was cut off at eval.max_steps.",
    "diverged": "The physics blew up.",
}
# These change how a score is measured, but not how the robot moves. Whether actions are sampled is a switch.
_NOT_ON_SHOW = ("episodes", "seed", "device_kind", "deterministic")
_MOST_REJECTIONS = 2
_SLOW = 0.85  # of the speed that was asked for
_STARVED = 0.2


def header(session: Session) -> str:
    task = f"<b>{escaped(session.setup.settings['task'])}</b>" if session.setup else ""
    chips = "".join(f'<span class="chip {tone}">{escaped(text)}</span>' for tone, text in _chips(session))
    notes = "".join(f'<p class="note {tone}">{escaped(text)}</p>' for tone, text in _notes(session) if text)
    if session.replay:
        body = _replayed(session.replay)
    else:
        body = _live(session, session.simulation) if session.simulation else ""
    title = f'<div class="title">{task}<span class="run">{escaped(session.run.root.name)}</span>{chips}</div>'
    return f'<div id="ie-header">{title}{body}{notes}</div>'


def _body(checkpoint: str, figures: dict[str, object]) -> str:
    cells = "".join(
        f'<div data-figure="{name}"><small>{name}</small><b>{escaped(value)}</b></div>'
        for name, value in figures.items()
    )
    return f'<div class="checkpoint">{escaped(checkpoint)}</div><div class="figures">{cells}</div>'


def _live(session: Session, simulation: Simulation) -> str:
    playing, episodes, env = session.playing.get(MAIN), simulation.episodes, simulation.chosen
    if not playing and not session.driving:
        return ""
    figures: dict[str, object] = {}
    if playing:
        figures["epoch"], figures["age"] = playing.file.epoch, age(time.time() - playing.file.written)
        figures["score"] = _score_of(session.status, session.scenario, playing.weights.digest)
    figures["step"], figures["reward"] = episodes.lengths[env], f"{episodes.rewards[env]:.2f}"
    figures["return"] = f"{_return_of(simulation, env):.1f}"
    if simulation.racing:
        figures["ghost"] = f"{_return_of(simulation, env + simulation.shown):.1f}"
    elif simulation.gaps and "observation" in simulation.gaps[-1]:
        figures["difference"] = number(simulation.gaps[-1]["observation"])
    elif not math.isnan(episodes.last_returns[env]):
        figures["last return"] = f"{episodes.last_returns[env]:.1f}"
    return _body(playing.file.name if playing else "", figures) + _velocities(simulation)


def _velocities(simulation: Simulation) -> str:
    """The arrows' legend, with their figures."""
    velocities = simulation.velocities()
    if velocities is None:
        return ""
    cells = "<small></small><small>ahead, m/s</small><small>left, m/s</small><small>turn, rad/s</small>"
    for (name, colour), values in zip(COLOURS.items(), velocities.round(2) + 0.0):
        cells += f'<span style="color: rgb{colour}">{name}</span>'
        cells += "".join(f'<b data-velocity="{name}">{value:.2f}</b>' for value in values)
    return f'<div class="velocities">{cells}</div>'


def _score_of(status: RunStatus, scenario: str, weights: str) -> str:
    score = status.reported.get(scenario, {}).get(weights)
    if not score:
        return "not yet" if status.expects_score(scenario) else "not scored"
    half = margin(score.mean, (score.low, score.high))
    return number(score.mean) + (f" ± {number(half)}" if half else "")


def _scored_otherwise(session: Session, simulation: Simulation) -> list[str]:
    """How the score in the header was measured, where that differs from what is on show."""
    status, name, playing = session.status, session.scenario, session.playing.get(MAIN)
    settings, is_scored = status.settings, playing and playing.weights.digest in status.scores.get(name, {})
    if not (is_scored and settings and session.setup):
        return []
    found, scenario = settings_apart(settings, session.setup.settings, _NOT_ON_SHOW), status.scenarios[name]
    if scenario != simulation.scenario:
        found.append(scenario_apart(name, scenario.changes()))
    sampled = scenario.sampled or not settings["deterministic"]
    if sampled != (simulation.sampled or simulation.scenario.sampled):
        found.append("sampled actions" if sampled else "mean actions")
    return found


def _return_of(simulation: Simulation, env: int) -> float:
    episodes = simulation.episodes
    return episodes.first_returns[env] if simulation.racing and episodes.past_first[env] else episodes.returns[env]


def _replayed(replay: ReplayPlayer) -> str:
    episode = replay.episode
    figures: dict[str, object] = {
        "episode": episode.label,
        "return": number(episode.total_return),
        "steps": episode.length,
        "ending": episode.ending,
        "time": f"{replay.position * replay.step_time:.1f} of {(len(episode.poses) - 1) * replay.step_time:.1f} s",
    }
    return _body(replay.file.label, figures)


def _chips(session: Session) -> Iterator[tuple[str, str]]:
    status, simulation = session.status, session.simulation
    if status.trainer in _TRAINER:
        yield _TRAINER[status.trainer]
    if session.status is UNREAD:
        return
    if status.scorer in _SCORER:
        yield _SCORER[status.scorer]
    elif status.scorer != "waiting":
        yield "plain", status.scorer + (f", {status.backlog} behind" if status.backlog else "")
    if session.replay:
        yield "mode", "replay"
    elif simulation:
        if session.choices[MAIN] in (NEWEST, BEST):
            yield "mode", f"following the {session.choices[MAIN].lower()}"
        if session.scenario != NOMINAL:
            yield "mode", session.scenario
        if simulation.sampled:
            yield "mode", "sampled actions"
    if session.speed != 1:
        yield "mode", f"speed {session.speed:g}"
    if session.speed_meter.share() < _SLOW:
        yield "warn", f"no spare time: slowed to {session.speed_meter.share() * session.speed:.2g}x"
    if session.paused:
        yield "warn", "paused"


def _notes(session: Session) -> Iterator[tuple[str, str]]:
    status, simulation = session.status, session.simulation
    if session.failure:
        yield "bad", session.failure
        yield "plain", "The viewer tries again when the run's config changes, or when you press Reset."
    elif not simulation:
        yield "wait", session.waiting
    if session.replay:
        yield "plain", _ENDINGS.get(session.replay.episode.ending, "")
    elif simulation:
        yield from _live_notes(session, simulation)
    if status.trainer == "died":
        yield "bad", "The trainer's process is gone, and it did not finish. No new checkpoint will come."
    for name, reason in status.rejections[-_MOST_REJECTIONS:]:
        yield "warn", f"Rejected {name}: {reason}"
    if len(status.rejections) > _MOST_REJECTIONS:
        yield "warn", f"{len(status.rejections)} files are rejected in all."
    yield "bad", status.trouble
    yield "warn", session.setup.warning if session.setup else ""
    yield "say", session.remark


def _live_notes(session: Session, simulation: Simulation) -> Iterator[tuple[str, str]]:
    if BEST in session.choices.values() and not session.status.best:
        yield "wait", "Waiting for the scorer to name a best checkpoint."
    elif MAIN not in session.playing:
        yield "wait", f"Waiting for a checkpoint in {session.run.only or session.run.root}."
    for role, choice in session.choices.items():
        playing = session.playing.get(role)
        if choice not in (NEWEST, ONLY_FILE, BEST, NOBODY) and not (playing and playing.choice == choice):
            yield "wait", f"Not loaded: {choice}."
    best = session.status.best
    for caveat, line in zip(best["caveat_notes"], caveat_lines(best)) if best else ():
        if session.choices[MAIN] == BEST or caveat == "transfer":  # which holds for every checkpoint
            yield "warn", line
    otherwise = _scored_otherwise(session, simulation)
    if otherwise:
        yield "warn", f"What is on show differs from the score, which was measured with {' and '.join(otherwise)}."
    if session.speed_meter.share() < _STARVED and session.job.gives_way:
        yield "warn", "Other programs take the whole CPU. Start with eval.idle_priority=False to compete with them."
    if not simulation.is_drawable:
        yield "warn", "This env gives neither poses nor pictures, so only its rewards are shown."
    ghost = session.playing.get(GHOST)
    if ghost:
        heat = simulation.last_heat
        result = f" Last heat: {number(heat[0])} against its {number(heat[1])}." if heat else ""
        yield "ghost", f"The ghost is {ghost.file.label}.{result}"
        if not simulation.stateful:
            yield "warn", "This simulator cannot copy a state, so the two may start differently."
    if simulation.active_twin:
        is_held = session.follow and not simulation.on_terrain
        held = " Follow keeps it in view, so it may be farther off than it looks." if is_held else ""
        yield "ghost", f"The second env takes the same actions. Y resynchronises it.{held}"
    if simulation.is_steered:
        yield "say", "You steer. I and K set the speed, J and L turn, U and O step aside, zero stops, and T hands back."
    elif simulation.steering and MAIN in session.playing:
        yield "plain", "Steer with I, J, K and L, or in the Drive tab."
    if session.driving:
        meanings = (f"{key}: {in_words(action, simulation.env.spec)}" for key, action in simulation.keys.items())
        keys = f"You drive env {simulation.chosen}. {'; '.join(meanings)}."
        latched = f" {session.key} is latched." if session.key else ""
        yield "say", keys + latched + (" It steps on each press." if session.waits_for_keys else "")

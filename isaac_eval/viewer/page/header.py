"""The card over the scene: what is on show, how it is doing, and every state that a user should know of."""

from __future__ import annotations

import math
import time
from typing import TYPE_CHECKING, Iterator

from isaac_eval.outputs.chart import escaped
from isaac_eval.outputs.console import caveat_lines, margin
from isaac_eval.outputs.differences import scenario_apart, settings_apart
from isaac_eval.settings import NOMINAL
from isaac_eval.terminal import number
from isaac_eval.viewer.checkpoint_loader import BEST, GHOST, MAIN, NEWEST, NOBODY, ONLY_FILE
from isaac_eval.viewer.drawing.markers import COMMANDED, MEASURED, colour_of
from isaac_eval.viewer.keys import REST, in_words
from isaac_eval.viewer.page.standing import verdict_line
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
_COMMAND_ROWS = {"command": COMMANDED, "actual": MEASURED}
# These change how a score is measured, but not how the robot moves. Whether actions are sampled is a switch.
_NOT_ON_SHOW = ("episodes", "seed", "device_kind", "deterministic")
_MOST_REJECTIONS = 2
_SLOW = 0.85  # of the speed that was asked for
_STARVED = 0.2


def header(session: Session) -> str:
    """The card, as HTML."""
    task = f"<b>{escaped(session.setup.settings['task'])}</b>" if session.setup else ""
    chips = "".join(f'<span class="chip {tone}">{escaped(text)}</span>' for tone, text in _chips(session))
    notes = "".join(f'<p class="note {tone}">{escaped(text)}</p>' for tone, text in _notes(session) if text)
    if session.replay:
        body = _replayed(session.replay)
    else:
        body = _live(session, session.simulation) if session.simulation else ""
    title = f'<div class="title">{task}<span class="run">{escaped(session.run.root.name)}</span>{chips}</div>'
    return f'<div id="ie-header">{title}{body}{_verdict(session)}{notes}</div>'


def _verdict(session: Session) -> str:
    """The verdict, while the best is on show. "Ship" does not hold for another task or wiring than the checked one."""
    status, setup = session.status, session.setup
    if not (status.best and _is_best_on_show(session)):
        return ""
    if status.best["verdict"]["kind"] == "ship" and not session.replay:
        is_as_scored = setup and status.settings and not settings_apart(status.settings, setup.settings, _NOT_ON_SHOW)
        if not is_as_scored:
            return ""
    return verdict_line(status.best)


def _is_best_on_show(session: Session) -> bool:
    best, playing = session.status.best, session.playing.get(MAIN)
    weights = session.replay.file.weights if session.replay else playing and playing.weights.digest
    return bool(best and weights == best["weights"])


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
        figures["epoch"], figures["age"] = playing.file.epoch, _age(time.time() - playing.file.written)
        figures["score"] = _score_of(session.status, session.scenario, playing.weights.digest)
    if simulation.clip_span:
        figures["second"] = f"{simulation.start_second + episodes.lengths[env] * simulation.step_time:.2f}"
    else:
        figures["step"] = episodes.lengths[env]
    figures["reward"] = f"{episodes.rewards[env]:.2f}"
    figures["return"] = f"{_return_of(simulation, env):.1f}"
    if simulation.racing:
        figures["ghost"] = f"{_return_of(simulation, env + simulation.shown):.1f}"
    elif simulation.gaps and "observation" in simulation.gaps[-1]:
        figures["difference"] = number(simulation.gaps[-1]["observation"])
    elif not math.isnan(episodes.last_returns[env]):
        figures["last return"] = f"{episodes.last_returns[env]:.1f}"
    return _body(playing.file.name if playing else "", figures) + _commands(simulation) + _marker_legend(simulation)


def _commands(simulation: Simulation) -> str:
    """A table of the chosen robot's command and what it does, in the colours of their markers."""
    readings = simulation.command_and_actual()
    if readings is None or not simulation.steering:
        return ""
    controls = simulation.steering.controls
    headings = ["", *(", ".join(filter(None, (control.label, control.unit))) for control in controls)]
    cells = "".join(f"<small>{escaped(heading)}</small>" for heading in headings)
    for (name, colour), values in zip(_COMMAND_ROWS.items(), readings.round(2) + 0.0):  # no "-0.00"
        cells += f'<span style="color: rgb{colour}">{name}</span>'
        cells += "".join(f'<b data-control="{name}">{value:.2f}</b>' for value in values)
    return f'<div class="commands" style="--columns: {len(headings)}">{cells}</div>'


def _marker_legend(simulation: Simulation) -> str:
    """The markers that the table does not name, and a clip's ghost."""
    markers = [marker for marker in simulation.env.spec.task.markers if marker.label not in _COMMAND_ROWS]
    names = "".join(f'<span style="color: rgb{colour_of(marker)}">{escaped(marker.label)}</span>' for marker in markers)
    if simulation.clip_span:
        names += f'<span style="color: rgb{COMMANDED}">reference</span>'
    return f'<div class="markers">{names}</div>' if names else ""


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
        "episode": f"{episode.label} of {replay.file.episodes}",
        "scenario": NOMINAL,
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
        choice, playing = session.choices[MAIN], session.playing.get(MAIN)
        if choice == NEWEST:
            yield "mode", "following the newest"
        elif choice == BEST and playing and playing.choice == BEST:
            yield "mode", "following the best" if status.expects_score(NOMINAL) else "the best"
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
        yield from _replay_notes(session, session.replay)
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


def _replay_notes(session: Session, replay: ReplayPlayer) -> Iterator[tuple[str, str]]:
    episode, best = replay.episode, session.status.best
    ending = _ENDINGS.get(episode.ending, "")
    if episode.ending == "terminated" and episode.ended_by:
        ending = f"It was ended by {' and '.join(episode.ended_by)}."
    yield "plain", f"The {episode.label} of the {replay.file.episodes} episodes of its first score. {ending}"
    if best and best["confirmed"] and _is_best_on_show(session):
        worst = f" The worst of those has a return of {number(best['return']['min'])}."
        further = f"The best's score is from {best['episodes']} further episodes, which were not recorded."
        yield "plain", further + (worst if episode.label == "worst" and best["scenario"] == NOMINAL else "")
    if session.scenario != NOMINAL:
        yield "warn", f"This was played under {NOMINAL}, not under {session.scenario}: no other episodes are recorded."


def _live_notes(session: Session, simulation: Simulation) -> Iterator[tuple[str, str]]:
    if BEST in session.choices.values() and not session.status.best:
        if session.status.expects_score(NOMINAL):
            yield "wait", "Waiting for the scorer to name a best checkpoint."
        else:
            yield "warn", "This run has no best, and no scorer is at work on it. isaac-eval play RUN scores it."
    elif MAIN not in session.playing:
        yield "wait", f"Waiting for a checkpoint in {session.run.only or session.run.root}."
    for role, choice in session.choices.items():
        playing = session.playing.get(role)
        if choice not in (NEWEST, ONLY_FILE, BEST, NOBODY) and not (playing and playing.choice == choice):
            yield "wait", f"Not loaded: {choice}."
    best = session.status.best
    for caveat, line in zip(best["caveat_notes"], caveat_lines(best)) if best else ():
        # The header's verdict has only its first reason, and `transfer` holds for every checkpoint.
        if (_is_best_on_show(session) or caveat == "transfer") and escaped(line) not in _verdict(session):
            yield "warn", line
    otherwise = _scored_otherwise(session, simulation)
    if otherwise:
        yield "warn", f"What is on show differs from the score, which was measured with {' and '.join(otherwise)}."
    if session.speed_meter.share() < _STARVED and session.job.gives_way:
        yield "warn", "Other programs take the whole CPU. Start with eval.idle_priority=False to compete with them."
    if not simulation.frames.is_drawable:
        yield "warn", "This env gives neither poses nor pictures, so only its rewards are shown."
    ghost = session.playing.get(GHOST)
    if ghost:
        heat = simulation.last_heat
        result = f" Last heat: {number(heat[0])} against its {number(heat[1])}." if heat else ""
        yield "ghost", f"The ghost is {ghost.file.label}.{result}"
        if not simulation.stateful:
            yield "warn", "This simulator cannot copy a state, so the two may start differently."
    if simulation.active_twin:
        is_held = session.follow and not simulation.frames.has_terrain
        held = " Follow keeps it in view, so it may be farther off than it looks." if is_held else ""
        yield "ghost", f"The second env takes the same actions. Y resynchronises it.{held}"
    if simulation.steering:
        ways = ", ".join(sorted(simulation.steering.keys.keys() - {REST}))
        if simulation.is_steered:
            yield "say", f"You steer. The Drive tab lists the keys: {REST} sets all to zero, and T hands back."
        elif MAIN in session.playing and ways:
            yield "hint", f"Steer with {ways} or in the Drive tab."
    if session.driving:
        meanings = (f"{key}: {in_words(action, simulation.env.spec)}" for key, action in simulation.keys.items())
        keys = f"You drive env {simulation.chosen}. {'; '.join(meanings)}."
        latched = f" {session.key} is latched." if session.key else ""
        yield "say", keys + latched + (" It steps on each press." if session.waits_for_keys else "")


def _age(seconds: float) -> str:
    """A length of time in one unit, as in "5 min"."""
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{max(0.0, seconds):.0f} s"

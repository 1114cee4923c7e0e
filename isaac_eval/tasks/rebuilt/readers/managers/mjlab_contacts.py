"""The contacts of an mjlab task: which of the robot's geoms collide, and with what friction."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from isaac_eval.tasks.rebuilt.readers.ledger import ignore, peek
from isaac_eval.tasks.rebuilt.readers.managers.randomisation import Draw, put_friction
from isaac_eval.tasks.rebuilt.readers.saved_terms import names_in
from isaac_eval.tasks.robots.patterns import is_match
from isaac_eval.trees import Tree, as_list

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.readers.draft import Draft

_GROUND_FRICTION = 1.0  # MuJoCo's default
_OTHER_CONTACTS = {1: "no friction", 4: "friction against turning", 6: "friction against turning and rolling"}


def _values(setting: object) -> list[Any]:
    """Those of a setting for geoms, which is one value or a map of patterns."""
    return list(setting.values()) if isinstance(setting, dict) else [setting]


def read_collisions(draft: Draft, collisions: list[Tree]) -> None:
    """Without any setting, the model's geoms collide as its file says."""
    can_touch = [all(any(_values(each.get(key, 1))) for key in ("contype", "conaffinity")) for each in collisions]
    for each in collisions:
        ignore("Only whether both are set decides whether parts touch each other.", each, "contype", "conaffinity")
    draft.put("read" if collisions else "assumed", self_collisions=any(can_touch) or not collisions)
    stated = {value[0] for each in collisions for value in _values(each.get("friction")) if value}
    if stated:
        draft.put(friction=_with_ground(collisions, max(stated)))
    if len(stated) > 1:
        draft.assume(
            "friction", f"The robot's parts have several frictions, of which {max(stated):g} is taken for all."
        )
    _report_disabled_geoms(draft, collisions)
    _report_other_contacts(draft, collisions)


def _report_disabled_geoms(draft: Draft, collisions: list[Tree]) -> None:
    """Each setting in turn enables the geoms that it picks, and may disable all others. Here they all collide."""
    patterns: list[str] = []
    is_narrowed = False
    for each in collisions:
        picked = as_list(each.get("geom_names_expr") or ".*")
        if each.get("disable_other_geoms", True):
            patterns, is_narrowed = [], True
        patterns += picked
    model = draft.robot.model
    solids = [geom for geom in map(model.geom, range(model.ngeom)) if geom.contype[0] or geom.conaffinity[0]]
    others = [geom for geom in solids if not any(is_match(each, geom.name, whole=False) for each in patterns)]
    if is_narrowed and others:
        draft.notes.append(
            f"In training, only the geoms that match {' or '.join(patterns)} collide. Here so do {len(others)} "
            f"shapes of {draft.robot.path.name} that do not match."
        )
    else:
        for each in collisions:
            ignore("They disable none of the model's shapes.", each, "geom_names_expr", "disable_other_geoms")


def _report_other_contacts(draft: Draft, collisions: list[Tree]) -> None:
    """Every contact here has sliding friction and no other, which is a `condim` of 3."""
    stated = {value for each in collisions for value in _values(each.get("condim"))} - {None, 3}
    if stated == {1} and not (draft.get("self_collisions") or _has_priority(collisions)):
        for each in collisions:
            ignore("The robot touches only the ground, whose greater condim counts.", each, "condim")
    elif stated:
        kinds = " or ".join(f"{_OTHER_CONTACTS.get(each, 'another kind')} (condim {each})" for each in sorted(stated))
        draft.notes.append(f"In training, some of the robot's geoms have {kinds}. Here all have sliding friction only.")


def _has_priority(collisions: list[Tree]) -> bool:
    return not collisions or any(any(_values(each.get("priority", 1))) for each in collisions)


def _with_ground(collisions: list[Tree], friction: float) -> float:
    """MuJoCo takes the friction of the geom that has priority, and else the greater."""
    return round(friction if _has_priority(collisions) else max(friction, _GROUND_FRICTION), 6)


def read_friction_event(draft: Draft, collisions: list[Tree], function: str, params: Tree) -> bool:
    """Plays the middle of a range of sliding friction. False for any other event."""
    subject = params["field"] if function == "randomize_field" else function
    if subject != "geom_friction":
        return False
    ranges, axes = params["ranges"], params.get("axes") or [0]
    bounds = ranges if isinstance(ranges, list) else peek(ranges, 0) and ranges[0]
    if not bounds or axes != [0]:
        return False
    draw = Draw(params.get("operation", "abs"), params.get("distribution", "uniform"), *bounds)
    if names_in(params.get("asset_cfg"), "geom") or names_in(params.get("asset_cfg"), "body"):
        ignore("All parts have one friction here.", params["asset_cfg"], "geom_names", "body_names")
    if draw.is_nominal:
        ignore("Its range lies about the nominal value.", params, "ranges")
        return True
    friction = _with_ground(collisions, draw.applied_to(draft.get("friction") or _GROUND_FRICTION))
    put_friction(draft, friction, draw)
    for each in collisions if draw.operation == "abs" else ():
        ignore("An event replaces it.", each, "friction")
    return True

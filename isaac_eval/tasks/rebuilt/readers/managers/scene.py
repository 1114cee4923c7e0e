"""What the scene of an Isaac Lab or mjlab task holds besides the robot, the ground and the policy's sensors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Container, Sequence

from isaac_eval.tasks.rebuilt.readers.ledger import ignore, peek, whole
from isaac_eval.tasks.rebuilt.readers.saved_terms import terms_in
from isaac_eval.trees import Tree, lookup

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.readers.draft import Draft


def read_rest_of_scene(draft: Draft, parts: Tree, known: Container[str], sensors: Sequence[Tree] = ()) -> None:
    """Reports the objects among `parts` whose names are not `known`. mjlab lists its `sensors` apart from those."""
    objects, unread = [], [sensor for sensor in sensors if peek(sensor, "name") not in known]
    for name, part in terms_in(parts):
        if name in known:
            continue
        if ".sensors." in str(peek(part, "class_type")):
            unread.append(part)
        elif str(lookup(part, "spawn.func")).endswith(":spawn_light"):
            ignore("It is a light.", part)
        else:
            objects.append(name)
            whole(part)
    for sensor in unread:
        ignore("No observation or termination of the policy reads this sensor.", sensor)
    if objects:
        draft.notes.append(f"Training's scene also holds {', '.join(objects)}, which the task here leaves out.")

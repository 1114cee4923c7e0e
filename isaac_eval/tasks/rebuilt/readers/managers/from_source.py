"""Decides which of a run's saved terms are run from the project's source, and keeps the env that they will be given."""

from __future__ import annotations

from typing import TYPE_CHECKING

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.readers.ledger import ignore, whole
from isaac_eval.tasks.rebuilt.readers.saved_terms import quaternion_order, terms_in
from isaac_eval.tasks.rebuilt.registry import registered
from isaac_eval.trees import Tree, lookup

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.readers.draft import Draft
    from isaac_eval.tasks.rebuilt.registry import Kind

_CHANGES_NOTHING = ("_set_debug_vis_impl", "_debug_vis_callback", "_update_metrics")


class FromSource:
    """One run's terms against the checkouts that `source=` names. Importing this loads neither torch nor MuJoCo."""

    def __init__(self, draft: Draft, env: Tree, command: str) -> None:
        self._draft, self._env, self._command = draft, env, command
        self._tool = "mjlab" if lookup(draft.document, "sim.mujoco") is not None else "isaaclab"
        self._is_needed = bool(draft.checkouts)

    def has(self, kind: Kind, function: str) -> bool:
        """Whether the checkouts hold this function of the project's. It then goes before any known by name."""
        if not self._draft.checkouts or registered(kind, function):
            return False
        from isaac_eval.tasks.rebuilt.source.files import root_of, split_name
        from isaac_eval.tasks.rebuilt.source.stand_ins import stock_term

        return not stock_term(self._tool, function) and bool(root_of(split_name(function)[0], self._draft.checkouts))

    def takes(self, kind: Kind, function: str, params: Tree) -> bool:
        """Whether a term that no standard one equals is run on a stand-in for the env, as the run saved it."""
        from isaac_eval.tasks.rebuilt.source.stand_ins import stock_term

        if registered(kind, function) or registered(kind, f"{function}_modified"):
            return False
        about, commands = lookup(params, "asset_cfg.name") or "robot", lookup(self._draft.document, "commands") or {}
        is_of_sensor = ".sensors." in str(lookup(self._draft.document, f"scene.{about}.class_type"))
        is_answered = (about == "robot" or is_of_sensor) and params.get("command_name") in (None, self._command)
        if not (self._draft.checkouts or (stock_term(self._tool, function) and is_answered)):
            return False
        self._is_needed = True
        for name, command in terms_in(self._env.get("commands")):
            if name != self._command and name in params.values() and commands[name].get("class_type"):
                ignore("Its own class reads it, from the source.", command)
        return True

    def plays_as_uniform(self, kind: str) -> bool:
        """Whether the source shows this class to be a subclass of the uniform velocity command. That is then noted."""
        if not self._draft.checkouts:
            return False
        from isaac_eval.tasks.rebuilt.source.lab_math import LabMath
        from isaac_eval.tasks.rebuilt.source.managers import UniformVelocityCommand
        from isaac_eval.tasks.rebuilt.source.stand_ins import project_modules

        try:
            found = project_modules(self._draft.checkouts, self._tool, LabMath(self._order)).find(kind)
        except UsageError:
            return False
        if not (isinstance(found, type) and issubclass(found, UniformVelocityCommand)):
            return False
        own = found.__mro__[: found.__mro__.index(UniformVelocityCommand)]
        methods = [name for each in own for name, value in vars(each).items() if hasattr(value, "__get__")]
        changed = [
            name for name in dict.fromkeys(methods) if name not in _CHANGES_NOTHING and not name.startswith("__")
        ]
        without = f", without its own {', '.join(changed)}" if changed else ""
        self._draft.assume("commands", f"{kind} is played as the uniform velocity command that it extends{without}.")
        return True

    @property
    def _order(self) -> str:
        return quaternion_order(self._draft.document)

    def finish(self) -> None:
        """Puts the saved env into the task, if any term may need it."""
        if self._is_needed:
            from isaac_eval.tasks.rebuilt.source.configs import kept_config

            config = kept_config(whole(self._draft.document))
            saved = {"tool": self._tool, "command": self._command, "quaternions": self._order, "config": config}
            self._draft.put(saved_env=saved)

"""Stand-ins for packages that a project imports and that are not installed.

Projects import plotting, logging and training tools at the top of modules whose playing needs none of them. So a
stand-in lets the import pass, and names its package only once something of it is really used.
"""

from __future__ import annotations

import contextlib
import importlib
from types import ModuleType
from typing import Any, Iterator, NoReturn

from isaac_eval.errors import UsageError

# These upload or write logs, so playing gets a stand-in even where they are installed.
TRACKERS = (
    *("wandb", "neptune", "swanlab", "comet_ml", "mlflow", "clearml", "ml_logger", "aim"),
    *("tensorboardX", "torch.utils.tensorboard"),
)
# These only show something, so that calling them may do nothing.
_ONLY_SHOW = (*TRACKERS, "matplotlib", "mpl_toolkits", "seaborn", "termcolor", "colorama", "loguru", "gym.logger")
_PIP_NAMES = {
    "cv2": "opencv-python",
    "PIL": "pillow",
    "sklearn": "scikit-learn",
    "skimage": "scikit-image",
    "pybullet_utils": "pybullet",
    "git": "GitPython",
}
_REAL_USES = (
    *("iter", "len", "int", "float", "index", "array", "fspath", "neg", "lt", "le", "gt", "ge"),
    *(side + name for name in ("add", "sub", "mul", "truediv", "floordiv", "pow", "matmul") for side in ("", "r")),
)


def is_under(name: str, packages: tuple[str, ...]) -> bool:
    return f"{name}.".startswith(tuple(f"{package}." for package in packages))


class Missing:
    """The imports of one project that failed, each with its remedy."""

    def __init__(self) -> None:
        self.remedies: dict[str, str] = {}
        self.is_importing = False

    def stand_in(self, name: str, error: BaseException | None = None, is_own: bool = False) -> Absent:
        """A stand-in for a module, or for a name in one, whose import raised this error."""
        remedy = _remedy(name, error, is_own)
        if not is_under(name, _ONLY_SHOW):
            self.remedies[remedy] = name
        return Absent(name, remedy, self)

    @contextlib.contextmanager
    def importing(self) -> Iterator[None]:
        """While modules are imported, a stand-in may be called, as a decorator is. That gives another stand-in."""
        before, self.is_importing = self.is_importing, True
        try:
            yield
        finally:
            self.is_importing = before


def _remedy(name: str, error: BaseException | None, is_own: bool) -> str:
    package = name.partition(".")[0]
    if is_own:
        return f"Its module {name} is not in the checkout. Restore it."
    if package == "rsl_rl":
        return "The rsl_rl that it was written for is not here. Name that checkout too, as in source=[PROJECT,RSL_RL]."
    if isinstance(error, ModuleNotFoundError) and error.name == package:
        return f"The package {package} is not installed. Run: pip install {_PIP_NAMES.get(package, package)}"
    return f"{name} cannot be imported ({error}). Install the version of {package} that the project asks for."


class _Base:
    """Takes the place of an absent base class."""

    def __init_subclass__(cls, **options: object) -> None:
        pass


class Absent:
    """Stands in for a module that is not there, and for anything taken from it."""

    def __init__(self, name: str, remedy: str, missing: Missing) -> None:
        self._name, self._remedy, self._missing = name, remedy, missing

    def __getattr__(self, attribute: str) -> Any:
        if attribute == "__all__":
            return []
        if attribute.startswith("__") or attribute in ("_name", "_remedy", "_missing"):
            raise AttributeError(attribute)
        return Absent(f"{self._name}.{attribute}", self._remedy, self._missing)

    def __call__(self, *given: object, **named: object) -> Absent:
        if not (self._missing.is_importing or is_under(self._name, _ONLY_SHOW)):
            self._refuse()
        return self

    __getitem__ = __setitem__ = __or__ = __ror__ = __enter__ = __call__

    def __exit__(self, *error: object) -> None:
        pass

    def __bool__(self) -> bool:
        self()  # a use, like any other
        return False

    def __mro_entries__(self, bases: object) -> tuple[type, ...]:
        return (type(self._name.rpartition(".")[2], (_Base,), {}),)

    def __instancecheck__(self, value: object) -> bool:
        return False

    def _refuse(self, *given: object, **named: object) -> NoReturn:
        raise UsageError(f"The project uses {self._name}. {self._remedy}")


for _use in _REAL_USES:
    setattr(Absent, f"__{_use}__", Absent._refuse)


class _Wrapper:
    """The Wrapper of OpenAI's gym. Unlike Gymnasium's, it takes any env, and passes on all that it lacks itself."""

    def __init__(self, env: Any) -> None:
        self.env = env

    def __getattr__(self, name: str) -> Any:
        if name == "env" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.env, name)

    def step(self, actions: object) -> Any:
        return self.env.step(actions)

    def reset(self, **options: object) -> Any:
        return self.env.reset(**options)


def gym_substitute(missing: Missing, error: BaseException) -> ModuleType:
    """What Isaac Gym's projects use of OpenAI's gym, which is no longer kept up. All else of it is absent."""

    def absent(name: str) -> Absent:
        if name.startswith("__"):
            raise AttributeError(name)
        return missing.stand_in(f"gym.{name}", error)

    gym, spaces = ModuleType("gym"), importlib.import_module("gymnasium.spaces")
    vars(gym).update(spaces=spaces, Space=spaces.Space, Env=type("Env", (), {}), Wrapper=_Wrapper, __getattr__=absent)
    return gym

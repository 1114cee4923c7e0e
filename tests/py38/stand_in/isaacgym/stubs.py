"""The real signatures of gymapi.Gym's methods, from isaacgym-stubs."""

import ast
import functools
import inspect
import re
import sysconfig
from pathlib import Path


@functools.lru_cache(None)
def signatures():
    """Each method's name -> its overloads, without `self`. An annotation is the name of a type."""
    text = Path(sysconfig.get_path("purelib"), "isaacgym-stubs", "gymapi.pyi").read_text()
    # Other classes there have members named by keywords, so the whole file does not parse.
    (gym,) = ast.parse(re.search(r"^class Gym\b.*?(?=^class )", text, re.MULTILINE | re.DOTALL)[0]).body
    found = {}
    for method in (node for node in gym.body if isinstance(node, ast.FunctionDef)):
        arguments = method.args.args[1:]
        required = len(arguments) - len(method.args.defaults)
        parameters = [
            inspect.Parameter(
                argument.arg,
                inspect.Parameter.POSITIONAL_OR_KEYWORD,
                default=inspect.Parameter.empty if index < required else None,
                annotation=getattr(argument.annotation, "id", None),
            )
            for index, argument in enumerate(arguments)
        ]
        found.setdefault(method.name, []).append(inspect.Signature(parameters))
    return found


def check_call(name, arguments, named):
    (signature,) = signatures()[name]
    for key, value in signature.bind(*arguments, **named).arguments.items():
        wanted, given = signature.parameters[key].annotation, type(value).__name__
        if wanted not in (None, given) and (wanted, given) != ("float", "int"):
            raise TypeError(f"{name}: {key} must be {wanted}, not {given}")

"""A task of legged_gym's `task_registry`, in a package of any name and layout."""

from __future__ import annotations

import ast
import inspect
import re
from pathlib import Path
from typing import Any, Callable, Mapping, NamedTuple

from isaac_eval.checkouts import syntax_tree
from isaac_eval.envs.project.configs import changed_copy, flat_settings
from isaac_eval.envs.project.recognition import files_with
from isaac_eval.envs.project.running.project import Project
from isaac_eval.errors import UsageError, suggest
from isaac_eval.terminal import short_path
from isaac_eval.trees import Tree

_REGISTERS = rb"(?i)registry\w*\s*\.\s*register\s*\("
_MAKES_RUNNER = rb"\.\s*make_alg_runner\s*\("
_ONLY_FOR_TRAINING = re.compile(r"preload")  # AMP draws millions of transitions for its discriminator
OTHER_WAY = "For any other env, write a function(num_envs, device) that builds it, and give task=module:function."


class _Registration(NamedTuple):
    file: Path
    call: ast.Call
    name: str  # empty where it is worked out at run time


def registers_tasks(project: Project) -> bool:
    return bool(_registrations(project))


class RegisteredTask:
    """A task that a project registers, with its configs."""

    def __init__(self, project: Project, name: str) -> None:
        self._project = project
        registration, self.name = _chosen(project, name)
        imported_as = project.packages.module_of(registration.file)
        if imported_as and project.packages.checkout_of(imported_as[1]):
            project.folder = imported_as[1]
        self.origin = f"the task {self.name} of {short_path(registration.file)}"
        self._registry = project.call("as it is imported", lambda: self._import(registration), task=self.name)
        self._config, self._train_config = project.call("to give its configs", self._configs, task=self.name)
        self.settings = flat_settings(self._config)
        self.train_settings = flat_settings(self._train_config)

    def _import(self, registration: _Registration) -> Any:
        namespace = _namespace_of(self._project, registration.file)
        assert isinstance(registration.call.func, ast.Attribute)
        registry = _evaluate(registration.call.func.value, registration.file, namespace)
        if not (hasattr(registry, "task_classes") and hasattr(registry, "make_env")):
            raise UsageError(
                f"The registry in {short_path(registration.file)} is not of legged_gym's kind. {OTHER_WAY}"
            )
        if registration.name and self.name not in registry.task_classes:  # a script does so only as it runs
            _evaluate(registration.call, registration.file, namespace)
        if self.name not in registry.task_classes:
            raise _no_such_task(self.name, list(registry.task_classes))
        return registry

    def _configs(self) -> tuple[Any, Any]:
        config, train_config, *_ = self._registry.get_cfgs(self.name)
        return config, train_config

    def _arguments(self) -> object:
        """What the project's own parser gives. Only that knows the arguments of a fork."""
        namespaces = [self._registry.make_env.__globals__, *map(vars, self._project.importer.modules())]
        parser = next((each["get_args"] for each in namespaces if callable(each.get("get_args"))), None)
        return parser() if parser else None

    def build(self, changes: Mapping[str, object], num_envs: int, device: str) -> object:
        def make() -> object:
            config = changed_copy(self._config, {**changes, "env.num_envs": num_envs})
            config.seed = 0  # for the terrain, which must be the same whenever it is built
            made = _call(self._registry.make_env, name=self.name, args=self._arguments(), env_cfg=config)
            return self._as_for_training(made[0] if isinstance(made, tuple) else made)

        return self._project.call(f"to build {self.name}", make, device, task=self.name, num_envs=num_envs)

    def _as_for_training(self, env: object) -> object:
        """The env inside each wrapper that the training script puts around it, as in `env = HistoryWrapper(env)`."""
        scripts = [path for path in files_with(self._project.source, _MAKES_RUNNER) if path.name == "train.py"]
        for script in scripts if len(scripts) == 1 else ():
            for wrapper in _wrappers_in(script):
                env = _evaluate(wrapper, script, _imports_of(self._project, script))(env)
        return env

    def runner(self, env: Any, device: str) -> object:
        """The project's own runner on this env, with a network that is still untrained."""

        def make() -> object:
            changes: Tree = {
                key: 1
                for key, value in self.train_settings.items()
                if _ONLY_FOR_TRAINING.search(key) and type(value) is int
            }
            made = _call(
                self._registry.make_alg_runner,
                env=env,
                name=self.name,
                args=self._arguments(),
                train_cfg=changed_copy(self._train_config, {**changes, "runner.resume": False}),
                env_cfg=getattr(env, "cfg", None),
                log_root=str(self._project.scratch / "logs"),
            )
            return made[0] if isinstance(made, tuple) else made

        return self._project.call("to build its runner", make, device, task=self.name, resume=False)


def _call(function: Callable[..., Any], **arguments: object) -> Any:
    """Calls a function with those of these arguments that it takes."""
    return function(**{key: value for key, value in arguments.items() if key in inspect.signature(function).parameters})


def _registrations(project: Project) -> list[_Registration]:
    """Each call of a registry's `register`. Those of packages come first, and copies that are never imported last."""
    found = []
    for file in files_with(project.source, _REGISTERS):
        for call in ast.walk(syntax_tree(file)):
            if isinstance(call, ast.Call) and getattr(call.func, "attr", "") == "register":
                given = [*call.args, *(keyword.value for keyword in call.keywords)]
                if len(given) >= 3:
                    name = given[0].value if isinstance(given[0], ast.Constant) else ""
                    found.append(_Registration(file, call, str(name)))
    return sorted(found, key=lambda each: (not project.packages.module_of(each.file), each.file.name != "__init__.py"))


def _chosen(project: Project, name: str) -> tuple[_Registration, str]:
    registrations = _registrations(project)
    names = sorted({each.name for each in registrations})
    if not name and len(names) == 1 and names[0]:
        name = names[0]
    if not name:
        raise UsageError(f"Name the task that this run was trained on with task=. {suggest('', filter(None, names))}")
    fitting = [each for each in registrations if each.name == name] or [each for each in registrations if not each.name]
    if not fitting:
        raise _no_such_task(name, names)
    modules = (project.packages.module_of(each.file) for each in fitting if each.file.name == "__init__.py")
    packages = sorted({module[0].partition(".")[0] for module in modules if module})
    if len(packages) > 1:
        raise UsageError(f"The packages {' and '.join(packages)} each register {name}. Name only one in source=.")
    return fitting[0], name


def _no_such_task(name: str, known: list[str]) -> UsageError:
    return UsageError(f"The project registers no task={name}. {suggest(name, known)} {OTHER_WAY}")


def _namespace_of(project: Project, file: Path) -> dict[str, Any]:
    """The globals of a package's module. A script would start to train, so it only has its imports run."""
    module = project.packages.module_of(file)
    is_script = b"__main__" in file.read_bytes() or file.stem.startswith(("train", "play"))
    if module and (file.name == "__init__.py" or not is_script):
        return vars(project.importer.load(module[0]))
    return _imports_of(project, file)


def _imports_of(project: Project, script: Path) -> dict[str, Any]:
    statements: list[ast.stmt] = [
        each for each in syntax_tree(script).body if isinstance(each, (ast.Import, ast.ImportFrom))
    ]
    namespace = {"__builtins__": project.importer.builtins, "__name__": script.stem, "__file__": str(script)}
    with project.importer.missing.importing():
        exec(compile(ast.Module(statements, []), str(script), "exec"), namespace)
    return namespace


def _evaluate(expression: ast.expr, file: Path, namespace: dict[str, Any]) -> Any:
    return eval(compile(ast.Expression(expression), str(file), "eval"), namespace)


def _wrappers_in(script: Path) -> list[ast.expr]:
    """The callables in a script's statements of the form `env = Wrapper(env)`, unless they are under a condition."""
    nodes = list(ast.walk(syntax_tree(script)))
    statements = (each for node in nodes if isinstance(node, (ast.Module, ast.FunctionDef)) for each in node.body)
    return [
        each.value.func
        for each in statements
        if isinstance(each, ast.Assign) and isinstance(each.value, ast.Call) and not each.value.keywords
        if [getattr(part, "id", "") for part in (*each.targets, *each.value.args)] == ["env", "env"]
    ]

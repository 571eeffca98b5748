"""Advice on a program that its absent data ends: which function to name with --loader."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fedcount._rehearsal import main_module, scripts, sources
from fedcount._rehearsal.interfaces import Advice, Situation
from fedcount._rehearsal.sources import Source

_LACKS_DATA = re.compile(
    r"FileNotFoundError|NotADirectoryError|URLError|ConnectionError|NeedsDataError"
    r"|Dataset not found"
)
# What a program or a library raises when it is handed nothing.
_OF_NOTHING = re.compile(
    r"ZeroDivisionError|IndexError|StopIteration|AssertionError|SystemExit"
    r"|empty|zero.size|at least one|samples=0|0 sample|\b[Nn]o .*(found|data|file|image|object)"
)
# The calls that ask whether a file is there, and those that may find nothing without an error.
# Each has the name that --loader knows it by, unless it is a method of a `Path`.
_GUARDS = {
    **{name: f"os.path:{name}" for name in ("isdir", "isfile", "exists")},
    **{name: f"pathlib:Path.{name}" for name in ("is_dir", "is_file")},
}
_SEARCHES = {
    **{name: f"glob:{name}" for name in ("glob", "iglob")},
    **{name: f"os:{name}" for name in ("walk", "listdir", "scandir")},
    **{name: f"pathlib:Path.{name}" for name in ("rglob", "iterdir")},
}
# How a program names the modules whose `exists` and `glob` are functions.
_MODULES = ("", "glob", "os.path", "osp")


class _Function(NamedTuple):
    """A function of the program's that --loader could name."""

    loader: str
    module: Source
    node: ast.FunctionDef


def advice(situation: Situation) -> Advice | None:
    """Returns advice if the failure may come of a dataset that isn't there."""
    failure = situation.failure
    has_no_run = failure.error == scripts.NO_RUN
    if failure.kind == "unstarted" and not has_no_run:
        return None
    program = _Program(situation)
    if has_no_run and not any(map(situation.framework.starts_a_run, program.modules)):
        return None
    if guards := program.guards_that_return() if has_no_run else program.guards_of_the_failure():
        return _with_loaders(situation, guards)
    if _LACKS_DATA.search(failure.error):
        return _with_loaders(situation, [] if situation.command.data else program.on_the_stack())
    if _OF_NOTHING.search(failure.error) and (searches := program.searches()):
        return _with_loaders(situation, searches)
    return None


def past_the_data(situation: Situation) -> Advice:
    """Returns the commands that skip a function on the way to a failure without data."""
    return _with_loaders(situation, _Program(situation).on_the_stack())


def _with_loaders(situation: Situation, loaders: list[str]) -> Advice:
    command = situation.command
    commands = [command.without_data(one) for one in loaders if one not in command.loaders]
    if command.data:
        text = "if that is for lack of its data, rehearse with --no-data"
        return Advice(text, commands or [command.without_data()])
    if commands:
        return Advice("name the function that looks for the data with --loader", commands)
    return Advice("put the lines that read the data in a function, and name that with --loader")


class _Program:
    """The sources of a program that failed. Each method returns loaders, the likeliest first."""

    def __init__(self, situation: Situation) -> None:
        self._failure, request = situation.failure, situation.request
        target = Path(request.folder, request.target)
        self._folder = Path(request.folder)
        self._root = target.parent if target.is_file() else self._folder
        self.modules = _modules_of(situation)
        self._functions = list(self._skippable(situation.framework.calls))

    def on_the_stack(self) -> list[str]:
        skippable = {function.loader for function in self._functions}
        return [name for name in self._failure.functions if name in skippable]

    def guards_of_the_failure(self) -> list[str]:
        """Returns the loaders for the tests of a file that the failing line lies under."""
        file, _, line = (self._failure.where or "").rpartition(":")
        return [
            self._loader_for(call, module)
            for module in self.modules
            if module.path == self._folder / file
            for node, call in _guards_in(module)
            if node.lineno <= int(line) <= (node.end_lineno or 0)
        ]

    def guards_that_return(self) -> list[str]:
        """Returns the loaders for the tests of a file that may end the program with no error."""
        return [
            self._loader_for(call, module)
            for module in self.modules
            for node, call in _guards_in(module)
            if sources.calls_in(node, "exit", "quit")
            or any(isinstance(inner, ast.Return) for inner in ast.walk(node))
        ]

    def searches(self) -> list[str]:
        found = [
            self._loader_for(call, module)
            for module in self.modules
            for call in module.calls(*_SEARCHES)
        ]
        return sorted(found, key=lambda loader: loader not in self._failure.functions)

    def _loader_for(self, call: ast.Call, module: Source) -> str:
        """Returns the function that holds a call if that can be skipped, or else the callee."""
        for function in self._functions:
            if function.module is module and call in ast.walk(function.node):
                return function.loader
        name = sources.called(call)
        owner = ast.unparse(call.func).rpartition(".")[0]
        is_a_method = name in ("exists", "glob") and owner not in _MODULES
        return f"pathlib:Path.{name}" if is_a_method else (_GUARDS | _SEARCHES)[name]

    def _skippable(self, calls_of_the_run: frozenset[str]) -> Iterator[_Function]:
        """Yields the functions that the program itself calls, and that don't lead to the run."""
        defined = [(module, *row) for module in self.modules for row in _defined_in(module.tree)]
        lead_to_the_run = set(calls_of_the_run)
        while further := {
            _last(name)
            for _, name, node in defined
            if _last(name) not in lead_to_the_run and sources.calls_in(node, *lead_to_the_run)
        }:
            lead_to_the_run |= further
        nodes = (node for module in self.modules for node in ast.walk(module.tree))
        called = {sources.called(node) for node in nodes if isinstance(node, ast.Call)}
        for module, name, node in defined:
            if _last(name) in called - lead_to_the_run:
                yield _Function(f"{self._name_of(module)}:{name}", module, node)

    def _name_of(self, module: Source) -> str:
        home = self._root if module.path.is_relative_to(self._root) else module.path.parent
        parts = module.path.relative_to(home).with_suffix("").parts
        return ".".join(parts).removesuffix(".__init__")


def _modules_of(situation: Situation) -> list[Source]:
    """Returns the modules that the program imports. Those of an app are all in its folder."""
    request = situation.request
    if situation.kind.has_config:
        return list(sources.near(request))
    clients = dict.fromkeys(main_module.command_of(text)[0] for text in request.clients)
    mains = [Source(sources.path_of(client, request.folder)) for client in clients]
    imported = (
        module
        for main in (sources.of_target(request), *mains)
        for module in sources.imported_by(main, request.folder)
    )
    return list({module.path: module for module in imported}.values())


def _guards_in(module: Source) -> Iterator[tuple[ast.stmt, ast.Call]]:
    for node in ast.walk(module.tree):
        if isinstance(node, ast.If | ast.Assert):
            yield from ((node, call) for call in sources.calls_in(node.test, *_GUARDS))


def _defined_in(tree: ast.Module) -> Iterator[tuple[str, ast.FunctionDef]]:
    """Yields the functions and methods. A constructor goes by its class's name."""
    for node in tree.body:
        if isinstance(node, ast.FunctionDef):
            yield node.name, node
        elif isinstance(node, ast.ClassDef):
            for method in node.body:
                if isinstance(method, ast.FunctionDef):
                    yield f"{node.name}.{method.name}".removesuffix(".__init__"), method


def _last(name: str) -> str:
    return name.rpartition(".")[2]

"""Advice on a program that its absent data ends."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

from fedcount._rehearsal import sources
from fedcount._rehearsal.interfaces import Advice, Situation
from fedcount._rehearsal.sources import Source

_LACKS_DATA = re.compile(
    r"FileNotFoundError|NotADirectoryError|URLError|ConnectionError|NeedsDataError"
    r"|Dataset not found"
)
# The calls that ask whether a file is there, and those that find nothing without an error.
_GUARDS = ("isdir", "is_dir", "exists", "isfile", "is_file")
_SEARCHES = ("glob", "iglob", "rglob", "walk", "listdir", "scandir", "iterdir")
# What a program or a library raises when it is handed nothing.
_OF_NOTHING = re.compile(
    r"ZeroDivisionError|IndexError|StopIteration|AssertionError|SystemExit"
    r"|empty|zero.size|at least one|samples=0|0 sample|\b[Nn]o .*(found|data|file|image|object)"
)


def advice(situation: Situation) -> Advice | None:
    """Returns advice if the failure may come of a dataset that isn't there."""
    failure, command = situation.failure, situation.command
    on_the_stack = list(_looking_on_the_stack(situation))
    if _LACKS_DATA.search(failure.error):
        loaders = on_the_stack if command.data else loaders_on_the_stack(situation)
    elif on_the_stack or _is_guarded(situation):
        loaders = on_the_stack
    elif _OF_NOTHING.search(failure.error) and (searching := list(_searching(situation))):
        loaders = searching
    else:
        return None
    return with_loaders(situation, loaders)


def with_loaders(situation: Situation, loaders: list[str]) -> Advice:
    """Returns the command that skips the first of these functions, for each of them."""
    command = situation.command
    commands = [command.without_data(one) for one in loaders if one not in command.loaders]
    if command.data:
        text = "if that is for lack of its data, rehearse with --no-data"
        return Advice(text, commands or [command.without_data()])
    if commands:
        return Advice("name the function that reads the data with --loader", commands)
    return Advice("put the lines that read the data in a function, and name that with --loader")


def loaders_on_the_stack(situation: Situation) -> list[str]:
    """Returns the functions that led to the failure and could be skipped, the innermost first."""
    return [name for name, _ in _functions_on_the_stack(situation)]


def _functions_on_the_stack(situation: Situation) -> Iterator[tuple[str, ast.AST]]:
    functions = dict(_functions(situation))
    return ((name, functions[name]) for name in situation.failure.functions if name in functions)


def _looking_on_the_stack(situation: Situation) -> Iterator[str]:
    """Yields the function that failed, if it looks for files."""
    innermost = situation.failure.functions[:1]
    for name, function in _functions_on_the_stack(situation):
        if name in innermost and sources.calls_in(function, *_GUARDS, *_SEARCHES):
            yield name


def _searching(situation: Situation) -> Iterator[str]:
    return (name for name, one in _functions(situation) if sources.calls_in(one, *_SEARCHES))


def _is_guarded(situation: Situation) -> bool:
    """Whether the line that failed is under a test of whether a file is there."""
    file, _, line = (situation.failure.where or "").rpartition(":")
    tree = Source(Path(situation.request.folder, file)).tree
    return any(
        node.lineno <= int(line) <= (node.end_lineno or 0) and sources.calls_in(node.test, *_GUARDS)
        for node in ast.walk(tree)
        if isinstance(node, ast.If | ast.Assert)
    )


def _functions(situation: Situation) -> Iterator[tuple[str, ast.AST]]:
    """Yields each function that --loader could name, by that name.

    The program itself calls it, as it doesn't a `client_fn`, and it doesn't lead to the run.
    """
    request = situation.request
    target = Path(request.folder, request.target)
    root = target.parent if target.is_file() else Path(request.folder)
    modules = [one for one in sources.near(request) if one.path.is_relative_to(root)]
    defined = [(module, *row) for module in modules for row in _defined_in(module.tree)]
    lead_to_the_run = set(situation.framework.calls)
    while further := {
        _last(name)
        for _, name, node in defined
        if _last(name) not in lead_to_the_run and sources.calls_in(node, *lead_to_the_run)
    }:
        lead_to_the_run |= further
    for module, name, node in defined:
        if _last(name) not in lead_to_the_run and any(one.calls(_last(name)) for one in modules):
            parts = module.path.relative_to(root).with_suffix("").parts
            yield f"{'.'.join(parts).removesuffix('.__init__')}:{name}", node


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

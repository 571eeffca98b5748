"""How a script is started: from which folder, and by its path or as a module."""

import ast
import os
import shlex
from collections.abc import Iterable
from pathlib import Path

from fedcount._rehearsal import main_module, sources
from fedcount._rehearsal.commands import Command
from fedcount._rehearsal.hints import arguments
from fedcount._rehearsal.sources import Source

_DEEPEST_PACKAGE = 3
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)


def command_for(script: Source, given: Command) -> Command:
    """Returns the command that starts a script, with the arguments that it can't do without.

    A script is run from its own folder, and a module from above its package.
    """
    package = package_of(script)
    home = package.parent if package else script.path.parent
    command = given.for_another(target_of(script, home, as_module=bool(package)), home)
    if package and home.name == "src":
        command = given.for_another(command.target, home.parent).but(import_folder="src")
    return command.but(args=tuple(arguments.required(script, home)))


def target_of(script: Source, home: Path, *, as_module: bool) -> str:
    relative = Path(os.path.relpath(script.path, home))
    return ".".join(relative.with_suffix("").parts) if as_module else str(relative)


def client_as_module(text: str, given: Command, server: Command) -> str:
    """Returns a --client that was given as a script, for a server that is now a module."""
    target, *rest = main_module.command_of(text)
    script = Source(sources.path_of(target, given.folder))
    home = server.folder / (server.import_folder or "")
    return shlex.join([target_of(script, home, as_module=True), *rest]).replace("'{i}'", "{i}")


def package_of(script: Source) -> Path | None:
    """Returns the folder that the script imports as a package, by its name or relatively."""
    if script.path.suffix != ".py":
        return None
    names, depth = set(), 0
    for node in ast.walk(script.tree):
        if isinstance(node, ast.Import):
            names |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.level:
            depth = max(depth, node.level)
        elif isinstance(node, ast.ImportFrom):
            names.add(str(node.module).partition(".")[0])
    for level, folder in enumerate(script.path.parents, 1):
        beside = (script.path.parent / f"{folder.name}{end}" for end in ("", ".py"))
        is_imported = folder.name in names and not any(path.exists() for path in beside)
        if level == depth or (level <= _DEEPEST_PACKAGE and is_imported):
            return folder
    return None


def scripts_that_reach(module: Source, calls: Iterable[str], among: list[Source]) -> list[Source]:
    """Returns the scripts that lead to a module's calls: itself, or else those that import it.

    A package may import all of its modules, so those that name the calling code are preferred.
    """
    if _is_a_script(module):
        return [module]
    importers = [
        script
        for script in filter(_is_a_script, among)
        if any(one.path == module.path for one in sources.imported_by(script, script.path.parent))
    ]
    definitions = (one for one in module.tree.body if isinstance(one, _DEFINITIONS))
    callers = [one.name for one in definitions if sources.calls_in(one, *calls)]
    return [script for script in importers if script.mentions(*callers)] or importers


def _is_a_script(source: Source) -> bool:
    """Whether it does anything when it is run, other than to define names."""
    acts = (ast.For, ast.While, ast.With)
    return source.mentions("__main__") or any(
        isinstance(node, acts) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Call))
        for node in source.tree.body
    )

"""Advice on a package that is missing, or is of another release than the program needs."""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from fedcount._core.app_files import AppFiles
from fedcount._rehearsal import sources
from fedcount._rehearsal.commands import Command
from fedcount._rehearsal.hints import starting
from fedcount._rehearsal.interfaces import Advice, Situation

_NEW_ENVIRONMENT = ".venv-rehearsal"
_REFUSED_KEYWORD = re.compile(r"(\w+)\S*\(\) got an unexpected keyword argument '(\w+)'")
_LISTS = ("requirements*.txt", "pyproject.toml", "environment.y*ml", "setup.py", "setup.cfg")


def advice(situation: Situation) -> Advice | None:
    failure = situation.failure
    if "attempted relative import" in failure.error:
        return _as_a_module(situation)
    if failure.library:
        return other_release(situation, failure.library)
    if failure.missing_module:
        return _about_a_missing(failure.missing_module.partition(".")[0], situation)
    return None


def other_release(situation: Situation, package: str, name: str | None = None) -> Advice:
    """Advises on a name or a keyword that the installed release of a package doesn't have."""
    text = (
        f"install the release of {name or package} that the {situation.kind.noun} was written for,"
        " or name an environment that has it with --python"
    )
    if remedy := _for_a_keyword(situation, name or package):
        text = f"{remedy}, or {text}"
    commands = _in_its_own_environments(situation, package)
    if not commands and pin_of(situation, package):
        commands = _in_a_new_environment(situation)
    return Advice(text, commands)


def to_install(situation: Situation, package: str) -> list[Command]:
    """Returns the commands that run the program where a package is, or that first install it."""
    return _in_its_own_environments(situation, package) or _in_a_new_environment(situation)


def pin_of(situation: Situation, package: str) -> str | None:
    """Returns the release that the project's lists of dependencies ask for, as "==1.5.0"."""
    pattern = rf"""(?im)(?:^|["'\s]){re.escape(package)}(?:\[[^\]]*\])?\s*([=<~^"' ]+\d[\w.*]*)"""
    for folder in _project_folders(situation):
        for file in (file for name in _LISTS for file in sorted(folder.glob(name))):
            if found := re.search(pattern, sources.content(file).decode(errors="replace")):
                return re.sub(r"""["' ]""", "", found[1])
    return None


def _for_a_keyword(situation: Situation, library: str) -> str | None:
    """Says how to mend a keyword that the library, or a function that it calls back, refused."""
    if not (found := _REFUSED_KEYWORD.search(situation.failure.error)):
        return None
    callee, keyword = found.groups()
    definitions = (f"class {callee}(", f"class {callee}:", f"def {callee}(")
    if any(module.mentions(*definitions) for module in sources.near(situation.request)):
        return f"{library} passes {keyword} by that name, so take it"
    return f"{library} has no {keyword} there, so remove that"


def _about_a_missing(package: str, situation: Situation) -> Advice:
    request, command = situation.request, situation.command
    home = AppFiles(request.folder, *request.other_folders).folder_with(package)
    if home == Path(request.folder) and starting.package_of(sources.of_target(request)):
        return _as_a_module(situation)
    if home:
        way = os.path.relpath(home, command.folder)
        text = f"{package} is the program's own, and lies in {way}"
        return Advice(text, [command.but(import_folder=way)])
    noun = situation.kind.noun
    text = f"install the {noun}'s dependencies, or name its own environment with --python"
    commands = to_install(situation, package)
    if command.data:
        text += ", or rehearse with --no-data, which stands in for what is absent"
        return Advice(text, [*commands, command.without_data()])
    return Advice(text, [*commands, command.but(stubs=(*command.stubs, package))])


def _as_a_module(situation: Situation) -> Advice:
    command = situation.command
    found = starting.command_for(sources.of_target(situation.request), command)
    kept = {"args": command.args, "nodes": command.nodes, "loaders": command.loaders}
    clients = tuple(starting.client_as_module(text, command, found) for text in command.client)
    return Advice("it is a module", [found.but(client=clients, run=command.run, **kept)])


def _project_folders(situation: Situation) -> Iterator[Path]:
    """Yields the program's folder, and those above it as far as the working folder."""
    request, working = situation.request, situation.command.folder
    target = Path(request.folder, request.target)
    first = target if target.is_dir() else target.parent
    above = (folder for folder in first.parents if folder.is_relative_to(working))
    yield from dict.fromkeys([first, *above, working])


def _in_its_own_environments(situation: Situation, package: str) -> list[Command]:
    command = situation.command
    found = [
        os.path.relpath(config.parent, command.folder)
        for folder in _project_folders(situation)
        for config in sorted(folder.glob("*/pyvenv.cfg"))
        if any(config.parent.glob(f"lib/*/site-packages/{package}"))
        if not Path(situation.request.python or sys.executable).is_relative_to(config.parent)
    ]
    return [command.but(python=path) for path in found]


def _in_a_new_environment(situation: Situation) -> list[Command]:
    command = situation.command
    for folder in _project_folders(situation):
        way = Path(os.path.relpath(folder, command.folder))
        if (folder / "requirements.txt").is_file():
            wanted = ["-r", str(way / "requirements.txt")]
        elif b"dependencies" in sources.content(folder / "pyproject.toml"):
            wanted = [os.path.join(".", way) if way.parts else "."]
        else:
            continue
        steps = (
            f"python3 -m venv {_NEW_ENVIRONMENT}",
            shlex.join([f"{_NEW_ENVIRONMENT}/bin/pip", "install", *wanted]),
        )
        is_that_one = command.python == _NEW_ENVIRONMENT
        return [] if is_that_one else [command.but(before=steps, python=_NEW_ENVIRONMENT)]
    return []

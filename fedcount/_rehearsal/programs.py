"""Tells what program a target is. A framework is one folder, and a row in `FRAMEWORKS`."""

import dataclasses
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from fedcount._core.errors import MissingFileError
from fedcount._rehearsal import failures, scripts, slow_imports, sources
from fedcount._rehearsal.commands import Command
from fedcount._rehearsal.flower import framework as flower
from fedcount._rehearsal.interfaces import Advice, Framework, Kind
from fedcount._rehearsal.metered import framework as metered
from fedcount._rehearsal.request import Request
from fedcount._rehearsal.session import Session

# A script belongs to the first that it starts. The first has it too where its text doesn't say.
FRAMEWORKS: dict[str, Framework] = {
    "flower": flower.FRAMEWORK,
    "metered": metered.FRAMEWORK,
}


class Preloads(NamedTuple):
    """What a fork server imports.

    Attributes:
      framework: The modules that each rehearsal imports before the program's first line.
      settings: The variables of the environment with which it does so.
      modules: The slow libraries that the program is likely to import.
    """

    framework: tuple[str, ...]
    settings: dict[str, str]
    modules: tuple[str, ...]


def prepared(request: Request, command: Command) -> Request:
    """Returns the request for the child. The error for any other target has a command."""
    kind, owner = _claimed(request)
    if kind is None:
        raise _no_program(request, command)
    request = kind.prepare(dataclasses.replace(request, kind=kind.noun))
    if owner:
        return dataclasses.replace(request, framework=owner)
    name = _framework_of_script(request)
    return FRAMEWORKS[name].prepare_script(dataclasses.replace(request, framework=name))


def rows_of(request: Request) -> tuple[Kind, Framework]:
    """Returns the kind and the framework of a request that is prepared."""
    framework = FRAMEWORKS[request.framework]
    kinds = {kind.noun: kind for kind in (*scripts.KINDS, *framework.kinds)}
    return kinds[request.kind], framework


def run(session: Session) -> None:
    """In the child: runs the program, and reports each message to `session.channel`."""
    kind, framework = rows_of(session.request)
    for row in FRAMEWORKS.values():
        os.environ.update(row.settings)
        if row is not framework:
            row.forbid(session)
    session.files.exclude(*framework.packages)
    session.hooks_module = framework.hooks
    kind.run(session, framework)


def takes_settings(target: str, folder: str, python: str | None = None) -> bool:
    """Whether a sweep's settings go to the program's config, and not into its arguments.

    It is true of a target that is no program, as a rehearsal says what is wrong with that.
    """
    kind, _ = _claimed(Request(target, folder, python=python))
    return kind is None or kind.has_config


def preloads(request: Request) -> Preloads:
    """Returns what every rehearsal of this program would import."""
    kind, framework = rows_of(request)
    hooks = [] if request.without_data is None else [framework.hooks]
    modules = (*kind.imports, *hooks, *slow_imports.named_in(sources.near(request)))
    return Preloads(framework.packages, dict(framework.settings), modules)


def commands_in(folder: Path, given: Command) -> list[Command]:
    """Returns a command for each program that lies in a folder, at any depth."""
    files = sources.files_below(folder)
    return [one for row in FRAMEWORKS.values() for one in row.commands_for(files, given)]


def ways_to_start() -> str:
    return ", or by ".join(framework.start for framework in FRAMEWORKS.values())


def _kinds() -> Iterator[tuple[Kind, str | None]]:
    """Yields each kind, with its framework if it has one. The first to claim a target has it."""
    for name, framework in FRAMEWORKS.items():
        yield from ((kind, name) for kind in framework.kinds)
    yield from ((kind, None) for kind in scripts.KINDS)


def _claimed(request: Request) -> tuple[Kind | None, str | None]:
    return next((row for row in _kinds() if row[0].claims(request)), (None, None))


def _framework_of_script(request: Request) -> str:
    """Returns the row of the framework that a script's imports start, or else its neighbours.

    Hydra and its like import a module by its name, which no `import` shows.
    """
    imported = list(sources.imported_by(sources.of_target(request), request.folder))
    signs: tuple[Callable[[Framework], bool], ...] = (
        lambda row: any(map(row.starts_a_run, imported)),
        lambda row: any(module.mentions(*row.packages) for module in imported),
        lambda row: any(map(row.starts_a_run, sources.near(request))),
    )
    found = (name for shows in signs for name, row in FRAMEWORKS.items() if shows(row))
    return next(found, next(iter(FRAMEWORKS)))


def _no_program(request: Request, command: Command) -> Exception:
    path = Path(request.folder, request.target)
    descriptions = [kind.description for kind, _ in _kinds()]
    targets = f"a target is {', or '.join(reversed(descriptions))}"
    if not path.exists():
        is_its_module = sources.path_of(request.target, Path(request.folder, "src")).exists()
        commands = [command.but(import_folder="src")] if is_its_module else []
        cause = "there is no such folder, file or module"
        return failures.error(cause, Advice(targets, commands), kind=MissingFileError)
    cause = "; ".join(filter(None, (kind.why_not(path) for kind, _ in _kinds())))
    commands = commands_in(path if path.is_dir() else path.parent, command)
    return failures.error(cause, Advice("" if commands else targets, commands))

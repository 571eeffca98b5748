"""The kinds of program that can be rehearsed. Each is a module, and a row in `KINDS`."""

import dataclasses
from pathlib import Path
from typing import NamedTuple, Protocol

from fedcount._core.errors import FedcountError, MissingFileError
from fedcount._rehearsal import slow_imports, sources
from fedcount._rehearsal.flower import apps, notebooks, scripts, simulation, suggestions
from fedcount._rehearsal.request import Request
from fedcount._rehearsal.session import Session

_TARGETS = (
    "a target is a script, a module or a notebook that starts Flower, or an app, which is a folder"
    " whose pyproject.toml names a serverapp and a clientapp under [tool.flwr.app.components]"
)


class Kind(Protocol):
    """What such a module has. Importing it loads only the standard library and fedcount."""

    def claims(self, request: Request) -> bool:
        """In the parent: whether the target is of this kind. It runs none of the program."""

    def prepare(self, request: Request) -> Request:
        """In the parent: checks the options, and returns the request that the child needs."""

    def run(self, session: Session) -> None:
        """In the child: runs the program, and reports each message to `session.channel`."""


# The first that claims a target has it.
KINDS: dict[str, Kind] = {"notebook": notebooks, "script": scripts, "app": apps}


def kind_of(target: str, folder: str, python: str | None = None) -> str | None:
    """Returns the kind of program that the target is, or None if it is none."""
    request = Request(target, folder, python=python)
    name = next(name for name, kind in KINDS.items() if kind.claims(request))
    return name if name != "app" or apps.is_app(Path(folder, target)) else None


def prepared(request: Request) -> Request:
    """Returns the request for the child. For a folder that is no app, the error has a command."""
    path = Path(request.folder, request.target)
    name = kind_of(request.target, request.folder, request.python)
    if name is None and not path.exists():
        raise MissingFileError(f"there is no such folder, file or module; {_TARGETS}")
    if name is None:
        try:
            apps.read(path)
        except FedcountError as error:
            folder = path if path.is_dir() else path.parent
            found = suggestions.for_folder(folder, Path(request.folder))
            cause = str(error).partition("; ")[0]
            raise FedcountError(cause + (found or f"; {_TARGETS}")) from None
    if name == "app" and (request.args or request.clients or request.run != 1):
        raise FedcountError(
            "arguments, --client and --run are for a script; give an app its settings with"
            " --run-config"
        )
    return KINDS[name or "app"].prepare(dataclasses.replace(request, kind=name or "app"))


def takes_settings(target: str, folder: str, python: str | None = None) -> bool:
    """Whether a sweep's settings go to the program's config, and not into its arguments.

    It is true of a target that is no program, as a rehearsal says what is wrong with that.
    """
    return kind_of(target, folder, python) in ("app", None)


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


def preloads(request: Request) -> Preloads:
    """Returns what every rehearsal of this program would import."""
    modules = ["flwr.common.config"] if request.kind == "app" else []
    if request.without_data is not None:
        modules.append("fedcount._rehearsal.flower.without_data")
    modules += slow_imports.named_in(sources.near(request))
    return Preloads(("flwr",), simulation.SETTINGS, tuple(modules))


def run(session: Session) -> None:
    """In the child: runs the program, and reports each message to `session.channel`."""
    KINDS[session.request.kind].run(session)

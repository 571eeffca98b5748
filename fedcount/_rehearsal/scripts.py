"""The kinds of program that every framework has: a script or a module, and a notebook."""

import contextlib
import dataclasses
import functools
import importlib.util
import os
from collections.abc import Callable
from pathlib import Path

from fedcount._core.errors import FedcountError, MissingFileError
from fedcount._rehearsal import main_module, notebook
from fedcount._rehearsal.interfaces import Framework, Kind
from fedcount._rehearsal.request import Request
from fedcount._rehearsal.session import Session
from fedcount._runs import events

NO_RUN = "the script ended without starting a run"
# Hydra would hide the error behind an exit code, and a plot would wait for its window to close.
_SETTINGS = {"HYDRA_FULL_ERROR": "1", "MPLBACKEND": "Agg"}


def is_module(name: str, request: Request) -> bool:
    """Whether `python -m` may find it. Only the top package is looked for, so none is imported."""
    top = name.partition(".")[0]
    if not main_module.is_module_name(name):
        return False
    if Path(request.folder, top).is_dir() or Path(request.folder, f"{top}.py").is_file():
        return True
    if request.python:
        return "." in name
    with contextlib.suppress(ValueError):
        return importlib.util.find_spec(top) is not None
    return False


def own_folders(target: str, request: Request) -> list[str]:
    """Returns the folder in which a script lies. A module has none."""
    file = Path(request.folder, target)
    return [str(file.resolve().parent)] if file.is_file() else []


def run_to_its_end(
    session: Session,
    run_main: Callable[[], None],
    kind: events.FailureKind = "import",
    client: int | None = None,
) -> None:
    """Runs a script's main code and waits for what it started. An error ends the rehearsal."""
    try:
        run_main()
    except FedcountError as error:
        if not session.channel.passes_through_app(error):
            session.channel.exit(events.Refused(str(error)))
        session.channel.raised(kind, error, client)
    except BaseException as error:
        if not isinstance(error, SystemExit) or error.code not in (0, None):
            session.channel.raised(kind, error, client)
    main_module.wait_for_the_rest()


def _claims(request: Request) -> bool:
    path = Path(request.folder, request.target)
    if path.is_dir():
        return (path / "__main__.py").is_file() and request.target.isidentifier()
    return path.suffix == ".py" or (not path.exists() and is_module(request.target, request))


def _prepare(request: Request) -> Request:
    if request.run_config or request.node_config:
        raise FedcountError(
            "--run-config and --node-config are for an app's folder; give a script its own"
            " arguments, after --"
        )
    path = Path(request.folder, request.target)
    if not path.exists() and not is_module(request.target, request):
        raise MissingFileError("there is no such file")
    folders = own_folders(request.target, request)
    return dataclasses.replace(request, other_folders=folders, ends_with_its_run=True)


def _run_main(session: Session) -> None:
    main_module.run(session, [session.request.target, *session.request.args])


def _run(run_main: Callable[[Session], None], session: Session, framework: Framework) -> None:
    os.environ.update(_SETTINGS)
    framework.run_script(session, functools.partial(run_main, session))


KINDS = (
    Kind(
        "notebook",
        "a notebook",
        notebook.claims,
        lambda request: _prepare(notebook.prepare(request)),
        functools.partial(_run, notebook.run_main),
    ),
    Kind("script", "a script or a module", _claims, _prepare, functools.partial(_run, _run_main)),
)

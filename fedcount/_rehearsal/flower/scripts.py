"""The kind of program that is a script or a module, which itself starts Flower."""

import contextlib
import dataclasses
import functools
import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from fedcount._core import units
from fedcount._core.errors import FedcountError, MissingFileError, naming
from fedcount._rehearsal import main_module
from fedcount._rehearsal.flower import no_ray, releases, simulation, suggestions
from fedcount._rehearsal.flower.entries import Entries
from fedcount._rehearsal.request import Request
from fedcount._rehearsal.session import Session
from fedcount._runs import events

MOST_CLIENT_PROCESSES = 400
_DEFAULT_NODES = 2
_SLOW_IMPORTS = re.compile(rb"^(?:import|from) (torch|pandas|sklearn(?:\.\w+)?)\b", re.MULTILINE)
# Hydra would hide the error behind an exit code, and a plot would wait for its window to close.
_SETTINGS = {"HYDRA_FULL_ERROR": "1", "MPLBACKEND": "Agg"}


def claims(request: Request) -> bool:
    path = Path(request.folder, request.target)
    if path.exists():
        return path.suffix == ".py" if path.is_file() else _is_runnable_package(request)
    return path.suffix == ".py" or _is_module(request.target, request)


def prepare(request: Request) -> Request:
    if request.run_config or request.node_config:
        raise FedcountError(
            "--run-config and --node-config are for an app's folder; give a script its own"
            " arguments, after --"
        )
    if not Path(request.folder, request.target).exists() and not _is_module(
        request.target, request
    ):
        raise MissingFileError("there is no such file")
    texts, nodes = list(request.clients), request.nodes
    source = "given" if nodes or texts else "program"
    if len(texts) == 1 and not nodes and "{i}" in texts[0]:
        nodes, source = _DEFAULT_NODES, "default"
    count = (nodes or 1) if len(texts) == 1 else len(texts)
    if texts and nodes not in (None, count):
        raise FedcountError(
            f"--client is given {count:,} times, and --nodes is {nodes:,}; give it once with"
            " --nodes, or once for each client"
        )
    if count > MOST_CLIENT_PROCESSES:
        raise FedcountError(
            f"each --client is a process, and a rehearsal has at most {MOST_CLIENT_PROCESSES}"
        )
    clients = [texts[i % len(texts)].replace("{i}", str(i)) for i in range(count)]
    with naming("--client"):
        commands = list(map(main_module.command_of, clients))
        for target in {command[0] for command in commands}:
            if not Path(request.folder, target).is_file() and not _is_module(target, request):
                raise MissingFileError(f"{target}: there is no such script or module")
    targets = [request.target, *(command[0] for command in commands)]
    files = {one: Path(request.folder, one) for one in targets}
    # Without data the child has a copy of the folders, which an absolute path would lead out of.
    relative = {one: os.path.relpath(file, request.folder) for one, file in files.items()}
    commands = [[relative[one], *arguments] for one, *arguments in commands]
    return dataclasses.replace(
        request,
        target=relative[request.target],
        other_folders=sorted(
            {str(one.resolve().parent) for one in files.values() if one.is_file()}
        ),
        nodes=nodes,
        clients=clients,
        details={"commands": commands, "nodes_from": source},
        ends_with_its_run=True,
    )


def run(session: Session) -> None:
    command = [session.request.target, *session.request.args]
    run_as_script(session, functools.partial(main_module.run, session, command))


def run_as_script(session: Session, run_main: Callable[[], None]) -> None:
    """Calls `run_main` with Flower's entries replaced. The run that is asked for ends the child."""
    request, commands = session.request, session.request.details["commands"]
    os.environ.update(_SETTINGS)
    no_ray.install()
    watch = simulation.import_flower(session)
    releases.check_is_at_least(releases.OLDEST_FOR_SCRIPTS, "a script")
    if suggestions.entries_in(request.target) == {"run_simulation"}:
        releases.check_is_at_least(releases.FIRST_WITH_APPS, "`run_simulation`")
    watch.shorten_own_sleeps(session.files)
    entries = Entries(session, watch)
    entries.install()
    main_module.fork_new_processes()
    sys.addaudithook(functools.partial(_refuse_real_flower, session))
    session.enter(Path(request.folder))
    simulation.report_thread_errors(session)
    if commands:
        _import_what_clients_share(commands)
        entries.connections.launch(commands, functools.partial(_run_client, session, commands))
    _run_to_its_end(session, run_main, "import")
    if entries.runs:
        runs = units.plural(entries.runs, "run")
        raise FedcountError(f"the script ended after {runs}, so there is no --run {request.run:,}")
    raise FedcountError(
        "the script ended without starting a run, which it does by calling start_simulation,"
        " run_simulation or start_server; give it the arguments that it needs, after --"
        + suggestions.for_script(request)
    )


def _run_client(session: Session, commands: Sequence[Sequence[str]], index: int) -> None:
    run_main = functools.partial(main_module.run, session, commands[index])
    _run_to_its_end(session, run_main, "client", index)


def _run_to_its_end(
    session: Session, run_main: Callable[[], None], kind: events.FailureKind, client: Any = None
) -> None:
    try:
        run_main()
    except FedcountError as error:
        session.channel.exit(events.Refused(str(error)))
    except BaseException as error:
        if not isinstance(error, SystemExit) or error.code not in (0, None):
            session.channel.raised(kind, error, client)
    main_module.wait_for_the_rest()


def _import_what_clients_share(commands: Sequence[Sequence[str]]) -> None:
    """These take seconds and much memory in each process that imports them anew."""
    files = (file for command in commands[:1] for file in Path(command[0]).parent.glob("*.py"))
    with contextlib.suppress(Exception):  # If it fails, it will in the program too.
        names = {name for file in files for name in _SLOW_IMPORTS.findall(file.read_bytes())}
        for name in sorted(names, reverse=True):
            importlib.import_module(name.decode())


def _refuse_real_flower(session: Session, event: str, arguments: tuple[Any, ...]) -> None:
    """A script that runs another with a new interpreter would start the real server."""
    if event not in ("subprocess.Popen", "os.system", "os.exec"):
        return
    command = arguments[0] if event == "os.system" else arguments[1]
    parts = [command] if isinstance(command, str | bytes | os.PathLike) else command
    words = [word.strip("'\"") for part in parts for word in os.fsdecode(part).split()]
    is_python = any("python" in word for word in words) or "".join(words[:1]).endswith(".py")
    for word in filter(suggestions.entries_in, words if is_python else ()):
        message = (
            f"the script runs {word} in a new interpreter, where Flower would really start;"
            f" rehearse that one{suggestions.for_script(session.request)}"
        )
        session.channel.exit(events.Refused(message))


def _is_runnable_package(request: Request) -> bool:
    folder = Path(request.folder, request.target)
    is_package = (folder / "__main__.py").is_file() and request.target.isidentifier()
    return is_package and not (folder / "pyproject.toml").exists()


def _is_module(name: str, request: Request) -> bool:
    """Looks only for the top package, as finding a module inside it would import that."""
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

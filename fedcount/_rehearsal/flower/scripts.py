"""Runs a script or a notebook that itself starts Flower."""

import contextlib
import dataclasses
import functools
import importlib
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from fedcount._core import units
from fedcount._core.errors import FedcountError, MissingFileError, naming
from fedcount._core.provenance import ClientsFrom
from fedcount._rehearsal import main_module, scripts, slow_imports, sources
from fedcount._rehearsal.flower import entry_names, no_ray, releases, simulation
from fedcount._rehearsal.flower.entries import Entries
from fedcount._rehearsal.request import Request
from fedcount._rehearsal.session import Session

MOST_CLIENT_PROCESSES = 400
_DEFAULT_NODES = 2


def prepare(request: Request) -> Request:
    """Returns the request with a command line for each client, and their number."""
    texts, nodes = list(request.clients), request.nodes
    source: ClientsFrom = "given" if nodes or texts else "program"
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
            if not Path(request.folder, target).is_file() and not scripts.is_module(
                target, request
            ):
                raise MissingFileError(f"{target}: there is no such script or module")
    folders = {one for command in commands for one in scripts.own_folders(command[0], request)}
    return dataclasses.replace(
        request,
        other_folders=sorted({*request.other_folders, *folders}),
        nodes=nodes,
        clients=clients,
        clients_from=source,
    )


def run(session: Session, run_main: Callable[[], None]) -> None:
    """Calls `run_main` with Flower's entries replaced. The run that is asked for ends the child."""
    request = session.request
    commands = list(map(main_module.command_of, request.clients))
    no_ray.install()
    watch = simulation.import_flower(session)
    releases.check_is_at_least(releases.OLDEST_FOR_SCRIPTS, "a script")
    if entry_names.called_in(sources.of_target(request)) == {"run_simulation"}:
        releases.check_is_at_least(releases.FIRST_WITH_APPS, "`run_simulation`")
    watch.shorten_own_sleeps(session.files)
    entries = Entries(session, watch)
    entries.install()
    main_module.fork_new_processes()
    sys.addaudithook(functools.partial(_refuse_real_flower, session))
    session.enter(Path(request.folder))
    session.channel.report_thread_errors()
    if commands:
        _import_what_clients_share(commands)
        entries.connections.launch(commands, functools.partial(_run_client, session, commands))
    scripts.run_to_its_end(session, run_main)
    if entries.runs:
        runs = units.plural(entries.runs, "run")
        raise FedcountError(f"the script ended after {runs}, so there is no --run {request.run:,}")
    session.channel.unstarted(scripts.NO_RUN)


def _run_client(session: Session, commands: Sequence[Sequence[str]], index: int) -> None:
    run_main = functools.partial(main_module.run, session, commands[index])
    scripts.run_to_its_end(session, run_main, "client", index)


def _import_what_clients_share(commands: Sequence[Sequence[str]]) -> None:
    """Imports the slow libraries once, which would take seconds and much memory in each client."""
    modules = sources.imported_by(sources.Source(sources.path_of(commands[0][0], ".")), ".")
    for name in slow_imports.named_in(modules, sees_changed_settings=False):
        with contextlib.suppress(Exception):  # If it fails, it will in the program too.
            importlib.import_module(name)


def _refuse_real_flower(session: Session, event: str, arguments: tuple[Any, ...]) -> None:
    """Ends a script that runs another in a new interpreter, where Flower would really start."""
    if event not in ("subprocess.Popen", "os.system", "os.exec"):
        return
    command = arguments[0] if event == "os.system" else arguments[1]
    parts = [command] if isinstance(command, str | bytes | os.PathLike) else command
    words = [word.strip("'\"") for part in parts for word in os.fsdecode(part).split()]
    is_python = any("python" in word for word in words) or "".join(words[:1]).endswith(".py")
    for word in words if is_python else ():
        script = sources.path_of(word, ".")
        if entry_names.called_in(sources.Source(script)):
            session.channel.unstarted(
                f"the script runs {script.name} in a new interpreter, where Flower would really"
                " start; rehearse that one"
            )

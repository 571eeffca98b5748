"""Finds the commands that would rehearse the Flower programs among some files."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from fedcount._rehearsal import sources
from fedcount._rehearsal.commands import Command
from fedcount._rehearsal.flower import apps, entry_names
from fedcount._rehearsal.hints import arguments, starting
from fedcount._rehearsal.sources import Source

_FEWEST_NODES = 2


def commands_for(files: Sequence[Path], given: Command) -> list[Command]:
    """Returns one for each app, each simulation, and each server with its nearest client."""
    projects = [file.parent for file in files if file.name == "pyproject.toml"]
    stale: list[Command] = []
    commands: list[Command] = []
    for folder in filter(apps.is_app, projects):
        command = given.for_another(os.path.relpath(folder, given.folder), given.folder)
        (stale if apps.is_stale(folder) else commands).append(command)
    modules = sources.among(files)
    entries: dict[Source, frozenset[str]] = {}
    for module in modules:
        if called := entry_names.called_in(module):
            for script in starting.scripts_that_reach(module, modules):
                entries[script] = entries.get(script, frozenset()) | called
    clients = [script for script, called in entries.items() if called <= entry_names.CLIENTS]
    for script, called in entries.items():
        if script in clients:
            continue
        command = starting.command_for(script, given)
        if called & (entry_names.SIMULATIONS | entry_names.CLIENTS):
            commands.append(command)
        elif clients:
            commands.append(_with_client(command, script, _nearest(clients, script)))
    return commands or stale


def _nearest(clients: list[Source], server: Source) -> Source:
    return max(clients, key=lambda client: len(os.path.commonpath([client.path, server.path])))


def _with_client(command: Command, server: Source, client: Source) -> Command:
    home = command.folder / (command.import_folder or "")
    as_module = bool(starting.package_of(server)) and client.path.is_relative_to(home)
    target = starting.target_of(client, home if as_module else command.folder, as_module=as_module)
    words = [target, *arguments.required(client, command.folder, is_client=True)]
    starts_the_others = "{i}" not in words and client.calls("Process")
    return command.but(
        client=(" ".join(map(arguments.quoted, words)),),
        nodes=None if starts_the_others else _nodes_awaited_by(server, command.folder),
    )


def _nodes_awaited_by(server: Source, folder: Path) -> int:
    """Returns the greatest number that its text sets as a least number of clients."""
    pattern = re.compile(rb"\bmin_\w+_clients['\"]?\s*[=,](?:[^\n)]*default=)?\s*(\d{1,3})\b")
    modules = sources.imported_by(server, folder)
    found = (int(n) for module in modules for part in module.parts for n in pattern.findall(part))
    return max([_FEWEST_NODES, *found])

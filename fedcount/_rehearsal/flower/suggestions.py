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
            for script in starting.scripts_that_reach(module, called, modules):
                entries[script] = entries.get(script, frozenset()) | called
    clients = [script for script, called in entries.items() if called <= entry_names.CLIENTS]
    for script, called in entries.items():
        if script in clients:
            continue
        command = starting.command_for(script, given)
        if called & (entry_names.SIMULATIONS | entry_names.CLIENTS):
            commands.append(command)
        elif clients:
            commands.append(_with_clients(command, script, _nearest(clients, script)))
    return commands or stale


def _nearest(clients: list[Source], server: Source) -> list[Source]:
    """Returns the client nearest to a server, with the others if they are client1, client2, ..."""
    nearest = min(clients, key=lambda one: _distance(one.path, server.path))
    ways = {one: re.sub(r"\d+", "0", os.path.relpath(one.path, server.path)) for one in clients}
    return [one for one in clients if ways[one] == ways[nearest]]


def _distance(client: Path, server: Path) -> tuple[int, int]:
    """Returns how many folders lie between them: upwards from the server, and in all."""
    steps = Path(os.path.relpath(client, server.parent)).parts
    return steps.count(os.pardir), len(steps)


def _with_clients(command: Command, server: Source, clients: list[Source]) -> Command:
    texts = tuple(_client_text(command, server, client) for client in clients)
    awaited = _nodes_awaited_by(server, command.folder)
    if len(texts) >= awaited:
        return command.but(client=texts)
    starts_the_others = "{i}" not in texts[0] and clients[0].calls("Process")
    return command.but(client=texts[:1], nodes=None if starts_the_others else awaited)


def _client_text(command: Command, server: Source, client: Source) -> str:
    home = command.folder / (command.import_folder or "")
    as_module = bool(starting.package_of(server)) and client.path.is_relative_to(home)
    target = starting.target_of(client, home if as_module else command.folder, as_module=as_module)
    words = [target, *arguments.required(client, command.folder, is_client=True)]
    return " ".join(map(arguments.quoted, words))


def _nodes_awaited_by(server: Source, folder: Path) -> int:
    """Returns the greatest number that its text sets as a least number of clients."""
    pattern = re.compile(rb"\bmin_\w+_clients['\"]?\s*[=,](?:[^\n)]*default=)?\s*(\d{1,3})\b")
    modules = sources.imported_by(server, folder)
    found = (int(n) for module in modules for part in module.parts for n in pattern.findall(part))
    return max([_FEWEST_NODES, *found])

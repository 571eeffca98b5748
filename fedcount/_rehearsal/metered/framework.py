"""The `Meter`'s row in the table of frameworks."""

import ast
from collections.abc import Sequence
from pathlib import Path

from fedcount._rehearsal import sources
from fedcount._rehearsal.commands import Command
from fedcount._rehearsal.hints import starting
from fedcount._rehearsal.interfaces import Framework
from fedcount._rehearsal.metered import scripts
from fedcount._rehearsal.sources import Source


def _has_a_meter(source: Source) -> bool:
    """Whether a module names fedcount's `Meter`. Many have a class of their own by that name."""
    if not (source.mentions("fedcount") and source.mentions("Meter")):
        return False
    for node in ast.walk(source.tree):
        if isinstance(node, ast.ImportFrom) and node.module == "fedcount":
            if any(alias.name in ("Meter", "*") for alias in node.names):
                return True
        elif isinstance(node, ast.Attribute) and node.attr == "Meter":
            return True
    return False


def _commands_for(files: Sequence[Path], given: Command) -> list[Command]:
    modules = sources.among(files)
    return [
        starting.command_for(script, given)
        for module in filter(_has_a_meter, modules)
        for script in starting.scripts_that_reach(module, ["Meter"], modules)
    ]


FRAMEWORK = Framework(
    start="telling a fedcount.Meter of a message",
    calls=frozenset(["Meter", "down", "up"]),
    starts_a_run=_has_a_meter,
    prepare_script=scripts.prepare,
    run_script=scripts.run,
    hooks="fedcount._rehearsal.metered.without_data",
    commands_for=_commands_for,
)

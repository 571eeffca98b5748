"""The options that say how a program is rehearsed, for `rehearse` and `sweep`."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import click

from fedcount._cli import options

_Command = TypeVar("_Command", bound=Callable[..., Any])


def _seconds(context: click.Context, option: click.Parameter, value: float | None) -> float | None:
    if value is not None and (math.isnan(value) or value <= 0):
        raise click.BadParameter(f"{value:g} is not a number of seconds above 0.")
    return value


_OPTIONS = (
    click.argument("args", nargs=-1, metavar="[-- ARG...]"),
    click.option(
        "--nodes",
        type=options.POSITIVE,
        metavar="N",
        help="How many clients. For an app, the default is its num-supernodes, or else 2.",
    ),
    click.option(
        "--client",
        multiple=True,
        metavar="TEXT",
        help="For a server's script, its client's, such as 'client.py --id {i}'. Give it once with"
        " --nodes, or once for each client.",
    ),
    click.option(
        "--run",
        type=options.POSITIVE,
        default=1,
        metavar="K",
        help="Count the Kth run or Meter that a script starts, not the first.",
    ),
    click.option(
        "--python",
        metavar="PATH",
        help="Run in this interpreter or environment. It needn't have fedcount.",
    ),
    click.option(
        "--run-config",
        multiple=True,
        metavar="TEXT",
        help="Override an app's config as `flwr run` does, such as 'lr=0.1 model=\"small\"'.",
    ),
    click.option(
        "--node-config", multiple=True, metavar="TEXT", help="Add to the config of an app's nodes."
    ),
    click.option(
        "--stop-after", type=options.POSITIVE, metavar="K", help="Rehearse only the first K rounds."
    ),
    click.option(
        "--rounds",
        type=options.POSITIVE,
        metavar="R",
        help="Rounds in the run. Those not rehearsed are taken to be like the last that was.",
    ),
    click.option(
        "--no-data", is_flag=True, help="Load no dataset and no weights, and don't train."
    ),
    click.option(
        "--loader",
        "loaders",
        multiple=True,
        metavar="MODULE:FUNCTION",
        help="With --no-data, a function of the program that loads its data. Repeatable.",
    ),
    click.option(
        "--stub",
        "stubs",
        multiple=True,
        metavar="MODULE",
        help="With --no-data, stand in for a package that is there but slow. Repeatable.",
    ),
    click.option(
        "--in-place",
        is_flag=True,
        help="Let the program change its real files, and report to its trackers. It needs data.",
    ),
    click.option("--model", metavar="SOURCE", help="Label the arrays with this model's names."),
    click.option(
        "--timeout",
        type=float,
        callback=_seconds,
        metavar="SECONDS",
        help="End the program, and fail, after this long.",
    ),
)


def all_of_them(command: _Command) -> _Command:
    """Adds a rehearsal's options. Each but `no_data` is a keyword of `fedcount.rehearse`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command

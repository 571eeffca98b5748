"""The options that several subcommands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from fedcount._core.errors import naming

_Command = TypeVar("_Command", bound=Callable[..., Any])
_FORMS = {"json": "JSON", "csv": "CSV", "markdown": "Markdown", "latex": "LaTeX, for booktabs"}


class _Positive(click.ParamType):  # type: ignore[type-arg]  # Older releases take no argument.
    """A whole number from 1. Unlike `click.IntRange`, it keeps its bounds out of --help."""

    name = "integer"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = click.INT.convert(value, param, ctx)
        if not 1 <= number <= 10**18:
            self.fail(f"{number} is {'too large' if number > 0 else 'not 1 or more'}.", param, ctx)
        return number


POSITIVE = _Positive()
FILE = click.Path(path_type=Path)


def forms(*names: str) -> Callable[[_Command], _Command]:
    """Adds `--json` and the like, as the one parameter `form`."""

    def choose(context: click.Context, option: click.Parameter, is_given: bool) -> None:
        chosen = context.params.setdefault("form", "table")
        if is_given and chosen != "table":
            raise click.UsageError(
                f"--{chosen} and --{option.name} can't be used together", context
            )
        context.params["form"] = option.name if is_given else chosen

    return _all(
        *(
            click.option(
                f"--{name}",
                is_flag=True,
                expose_value=False,
                callback=choose,
                help=f"Print {_FORMS[name]}.",
            )
            for name in names or _FORMS
        )
    )


def _all(*options: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    def decorate(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def globs() -> Callable[[_Command], _Command]:
    return _all(
        click.option(
            "--include",
            multiple=True,
            metavar="GLOB",
            help="Keep only the paths that match. Repeatable.",
        ),
        click.option(
            "--exclude",
            multiple=True,
            metavar="GLOB",
            help="Drop the paths that match. Repeatable.",
        ),
    )


def adjustments() -> Callable[[_Command], _Command]:
    """Adds `include`, `exclude`, `assume` and `bits`, with values that `Adjustments.of` takes."""
    return _all(globs(), assume_and_bits())


def assume_and_bits() -> Callable[[_Command], _Command]:
    """Adds `assume` and `bits`. Each is a dict by glob, or `None` where it isn't given."""

    def parse(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> Any:
        if not texts:
            return None
        from fedcount._core.user_values import parse_assume, parse_bits

        with naming(f"--{option.name}"):
            return parse_assume(texts) if option.name == "assume" else parse_bits(texts)

    return _all(
        click.option(
            "--assume",
            multiple=True,
            callback=parse,
            metavar="GLOB=N",
            help="Settle an unknown dimension, a string's bytes or a dtype. Repeatable.",
        ),
        click.option(
            "--bits",
            multiple=True,
            callback=parse,
            metavar="GLOB=WIDTH",
            help="The bits at which each element is really sent, such as 1.58. Repeatable.",
        ),
    )


def packed() -> Callable[[_Command], _Command]:
    return click.option(
        "--packed", is_flag=True, help="Use packed bytes, which count a secure sum at its width."
    )


def model() -> Callable[[_Command], _Command]:
    return click.option(
        "--model", metavar="SOURCE", help="Label the weights with this model's names."
    )


def python() -> Callable[[_Command], _Command]:
    return click.option(
        "--python",
        metavar="PATH",
        help="The interpreter or environment that runs your code. It needn't have fedcount.",
    )


def value_type() -> Callable[[_Command], _Command]:
    return click.option(
        "--value-type", metavar="SOURCE", help="What an aggregator factory aggregates."
    )


def clients() -> Callable[[_Command], _Command]:
    return click.option(
        "--clients",
        type=POSITIVE,
        metavar="N",
        help="Clients per round: adds the server's traffic.",
    )


def rounds() -> Callable[[_Command], _Command]:
    return _all(
        value_type(),
        clients(),
        click.option(
            "--rounds", type=POSITIVE, metavar="N", help="Rounds in the run: adds the run's total."
        ),
    )


def links() -> Callable[[_Command], _Command]:
    return _all(
        click.option(
            "--uplink", metavar="RATE", help="A client's uplink, such as 10Mbit/s: adds its time."
        ),
        click.option("--downlink", metavar="RATE", help="A client's downlink: adds its time."),
    )


def top(rows: str) -> Callable[[_Command], _Command]:
    return click.option(
        "--top",
        type=POSITIVE,
        metavar="N",
        help=f"Show the N heaviest {rows}, and one row for the rest.",
    )


def chart() -> Callable[[_Command], _Command]:
    return click.option(
        "--output", "chart", type=FILE, metavar="FILE", help="Draw a chart, as .pdf, .png or .svg."
    )

"""`fedcount sweep`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from fedcount._cli import comparison_output, options, output, progress, rehearsal_options
from fedcount._comparing.comparison import swept
from fedcount._comparing.trials import Swept
from fedcount._core.errors import naming, some
from fedcount._core.text import visible
from fedcount._core.traffic import Scale
from fedcount._limits.table import LIMITS, MAXIMA
from fedcount._sources import references, resolve
from fedcount._sweeps import judging, settings, sweeping, targets

_Command = TypeVar("_Command", bound=Callable[..., Any])

_NOTHING_FITS, _FAILED = 1, 2
_ONLY_OF_FUNCTIONS = {"value_type", "clients"}
_OF_BOTH = {*judging.OPTIONS, "model", "python", "rounds", "uplink", "downlink"}


def _limit_options(command: _Command) -> _Command:
    """Adds an option for each limit that is a maximum."""

    def parse(context: click.Context, option: click.Parameter, text: str | None) -> int | None:
        limit = LIMITS[option.name or ""]
        with naming(limit.flag):
            return None if text is None else limit.parse(text)

    for limit in reversed(MAXIMA):
        metavar = "SIZE" if limit.unit == "bytes" else "N"
        add = click.option(limit.flag, metavar=metavar, callback=parse, help=f"Limit {limit.what}.")
        command = add(command)
    return command


@click.command("sweep")
@click.argument("target")
@click.option(
    "--vary",
    multiple=True,
    required=True,
    metavar="KEY=VALUES",
    help="A setting and its values, as KEY=A,B,C or KEY=LOW..HIGH. Repeatable.",
)
@_limit_options
@options.packed()
@click.option("--wire", is_flag=True, help="Hold the messages' serialized bytes to the limits.")
@rehearsal_options.all_of_them
@options.value_type()
@options.clients()
@options.adjustments()
@options.links()
@comparison_output.layout_options
@click.pass_context
def command(
    context: click.Context,
    /,
    target: str,
    vary: tuple[str, ...],
    columns: str | None,
    unit: str | None,
    top: int | None,
    chart: Path | None,
    form: str,
    **others: Any,
) -> None:
    """Compare settings, or find the largest that fits a limit.

    TARGET is a program, as for rehearse, or a function, as file.py:name. This runs its
    code. A KEY is one of an app's run config, {KEY} in a script's arguments, or a keyword
    argument of the function. With a limit, a range is searched by bisection.

    The exit code is 1 if nothing fits, and 2 if a setting fails.

    \b
      fedcount sweep . --no-data --vary lora-rank=8,16,32
      fedcount sweep . --no-data --vary lora-rank=1..256 --max-up 50MB
      fedcount sweep main.py --vary width=64,128 -- --width '{width}'
      fedcount sweep train.py:aggregator --value-type model.keras --vary bits=1..16 --max-up 1MB
    """
    layout = comparison_output.checked(form, columns, unit, top, chart)
    with naming("--vary"):
        varied = settings.of_texts(vary)
    Scale.of(uplink=others["uplink"], downlink=others["downlink"], dashes="--")
    with progress.shown() as show:
        given = _keywords(context, others, targets.is_function(target))
        comparison = sweeping.run(target, varied, given, show)
    comparison_output.show(comparison, layout)
    outcome = swept(comparison)
    _say_errors(outcome)
    if comparison.errors or outcome.refusal:
        context.exit(_FAILED)
    if outcome.limits and not outcome.largest:
        context.exit(_NOTHING_FITS)


def _say_errors(outcome: Swept) -> None:
    """Says on stderr what failed, with the first failure's advice and output."""
    if failed := [trial for trial in outcome.trials if trial.error]:
        count = f"{len(failed):,} of {len(outcome.trials):,}"
        output.say("error", f"{count} settings failed: {some([one.name for one in failed], 3)}")
        if details := failed[0].details:
            output.say("error", f"{failed[0].name}: {details[0]}")
            for line in details[1:]:
                click.echo(visible(line), err=True)
    if outcome.refusal:
        output.say("error", outcome.refusal)


def _keywords(context: click.Context, values: dict[str, Any], is_function: bool) -> dict[str, Any]:
    """Returns the options that were given, as `fedcount.sweep` takes them."""
    given = {
        key: value
        for key, value in values.items()
        if value != () and context.get_parameter_source(key) is not ParameterSource.DEFAULT
    }
    for parameter in context.command.params:
        if parameter.name in given.keys() - _OF_BOTH:
            flag = "what follows --" if parameter.name == "args" else parameter.opts[0]
            if is_function and parameter.name not in _ONLY_OF_FUNCTIONS:
                raise click.UsageError(f"{flag} is for a program, and TARGET is a function")
            if not is_function and parameter.name in _ONLY_OF_FUNCTIONS:
                advice = "; a program has --nodes" if parameter.name == "clients" else ""
                raise click.UsageError(f"{flag} is for a function, as file.py:name{advice}")
    if given.pop("no_data", False):
        given["data"] = False
    for key in given.keys() & {"value_type", "model"} if is_function else ():
        # The sweep's one other interpreter builds what is named as file.py:name.
        if not ("python" in given and references.is_reference(given[key])):
            given[key] = resolve.command_line(given[key])
    return given

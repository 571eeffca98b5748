"""`fedcount sweep`."""

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from fedcount._cli import comparison_output, options, output, progress, rehearsal_options
from fedcount._comparing.comparison import swept
from fedcount._core import assumptions, quantities
from fedcount._core.errors import naming, some
from fedcount._sources import resolve
from fedcount._sweeps import settings, sweeping, targets

_NOTHING_FITS, _FAILED = 1, 2
_LIMITS = ("max_up", "max_down", "max_total")


@click.command("sweep")
@click.argument("target")
@click.option(
    "--vary",
    multiple=True,
    required=True,
    metavar="KEY=VALUES",
    help="A setting and its values, as KEY=A,B,C or KEY=LOW..HIGH. Repeatable.",
)
@click.option("--max-up", metavar="SIZE", help="A limit on what one client sends in a round.")
@click.option("--max-down", metavar="SIZE", help="A limit on what it receives.")
@click.option("--max-total", metavar="SIZE", help="A limit on the whole run, both ways.")
@click.option("--packed", is_flag=True, help="Hold packed bytes to the limits.")
@rehearsal_options.all_of_them
@click.option("--value-type", metavar="SOURCE", help="What a function's aggregator aggregates.")
@click.option(
    "--clients", type=options.POSITIVE, metavar="N", help="Clients in each of a function's rounds."
)
@click.option(
    "--assume",
    multiple=True,
    metavar="GLOB=N",
    help="In a function's round, take the unknown dimension of these paths to be N. Repeatable.",
)
@options.globs()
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

    TARGET is a Flower program, as for rehearse, or a function, as file.py:name. This runs its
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
    limits = {key: others.pop(key) for key in _LIMITS}
    for key, size in limits.items():
        with naming(f"--{key.replace('_', '-')}"):
            limits[key] = None if size is None else quantities.parse_size(size)
    options.rates(others["downlink"], others["uplink"])
    with progress.shown() as show:
        given = _keywords(context, others, targets.is_function(target))
        comparison = sweeping.run(target, varied, limits, given, show)
    comparison_output.show(comparison, layout)
    outcome = swept(comparison)
    if failed := list(comparison.errors):
        count = f"{len(failed):,} of {len(outcome.trials):,}"
        output.say("error", f"{count} settings failed: {some(failed, 3)}")
    if outcome.refusal:
        output.say("error", outcome.refusal)
    if failed or outcome.refusal:
        context.exit(_FAILED)
    if outcome.limits and not outcome.largest:
        context.exit(_NOTHING_FITS)


def _keywords(context: click.Context, values: dict[str, Any], is_function: bool) -> dict[str, Any]:
    """Returns the options that were given, as `fedcount.sweep` takes them."""
    given = {
        key: value
        for key, value in values.items()
        if value != () and context.get_parameter_source(key) is not ParameterSource.DEFAULT
    }
    of_functions = {*targets.OF_FUNCTIONS, "clients"} - {"args"}
    of_both = {"model", "rounds", "packed", "uplink", "downlink"}
    for parameter in context.command.params:
        if parameter.name in given.keys() - of_both:
            flag = "what follows --" if parameter.name == "args" else parameter.opts[0]
            if is_function and parameter.name not in of_functions:
                raise click.UsageError(f"{flag} is for a Flower program, and TARGET is a function")
            if not is_function and parameter.name in of_functions:
                advice = "; a program has --nodes" if parameter.name == "clients" else ""
                raise click.UsageError(f"{flag} is for a function, as file.py:name{advice}")
    if given.pop("no_data", False):
        given["data"] = False
    if "assume" in given:
        with naming("--assume"):
            given["assume"] = assumptions.parse(given["assume"])
    for key in given.keys() & {"value_type", "model"} if is_function else ():
        given[key] = resolve.command_line(given[key])
    return given

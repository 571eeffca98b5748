"""`fedcount compare`."""

import collections
from pathlib import Path

import click

from fedcount._cli import comparison_output, options
from fedcount._comparing.comparison import Comparison
from fedcount._sources import resolve, value_types

_LONGEST_LABEL = 60


@click.command("compare")
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE SOURCE...")
@click.option(
    "--label",
    "labels",
    multiple=True,
    metavar="NAME",
    help="Name a source. Give one for each, in order.",
)
@options.rounds()
@options.links()
@comparison_output.layout_options
def command(
    sources: tuple[str, ...],
    labels: tuple[str, ...],
    value_type: str | None,
    clients: int | None,
    rounds: int | None,
    uplink: str | None,
    downlink: str | None,
    columns: str | None,
    unit: str | None,
    top: int | None,
    chart: Path | None,
    form: str,
) -> None:
    """Set rounds and runs, or models, side by side.

    The first is the baseline. A source may be a report that --json wrote earlier.

    \b
      fedcount compare plain.pb compressed.pb --output chart.svg
      fedcount compare baseline.json train.py:process --markdown
      fedcount compare a.pb b.pb --clients 100 --rounds 500 --unit MB --latex
    """
    if len(sources) < 2:
        raise click.UsageError("give two or more sources")
    if labels and not len(sources) == len(labels) == len(set(labels)):
        raise click.UsageError(f"give each of the {len(sources)} sources a --label of its own")
    options.rates(downlink, uplink)  # Building a source may take a minute.
    layout = comparison_output.checked(form, columns, unit, top, chart)
    found = [resolve.command_line(source) for source in sources]
    if value_type is not None and not any(one.needs_value_type for one in found):
        raise click.UsageError("--value-type is for an aggregator factory, and no source is one")
    aggregated = None if value_type is None else resolve.command_line(value_type)
    values = [
        value_types.applied(one, aggregated if one.needs_value_type else None).value()
        for one in found
    ]
    comparison = Comparison(
        dict(zip(labels or _names(sources), values, strict=True)),
        clients=clients,
        rounds=rounds,
        uplink=uplink,
        downlink=downlink,
    )
    comparison_output.show(comparison, layout)


def _names(sources: tuple[str, ...]) -> list[str]:
    """Names each source by itself. The same one twice gets a number."""
    uses: collections.Counter[str] = collections.Counter()
    names = []
    for source in sources:
        name = " ".join(source.split())
        if len(name) > _LONGEST_LABEL:
            name = f"...{name[3 - _LONGEST_LABEL :]}"
        uses[name] += 1
        names.append(name if uses[name] == 1 else f"{name} ({uses[name]})")
    return names

"""`fedcount compare`."""

import collections
from pathlib import Path
from typing import Any

import click

from fedcount._cli import options, output
from fedcount._core.comparison import Comparison, compare, warnings_of
from fedcount._core.payload import Payload
from fedcount._core.traffic import Scale
from fedcount._report import charts, comparisons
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
@options.top("tensors that differ")
@options.chart()
@options.forms()
def command(
    sources: tuple[str, ...],
    labels: tuple[str, ...],
    value_type: str | None,
    clients: int | None,
    rounds: int | None,
    top: int | None,
    chart: Path | None,
    form: str,
) -> None:
    """Set rounds, or models, side by side.

    The first is the baseline. A source may be a report that --json wrote earlier.

    \b
      fedcount compare plain.pb compressed.pb --output chart.svg
      fedcount compare baseline.json train.py:process --markdown
    """
    if len(sources) < 2:
        raise click.UsageError("give two or more sources")
    if labels and not len(sources) == len(labels) == len(set(labels)):
        raise click.UsageError(f"give each of the {len(sources)} sources a --label of its own")
    if chart:
        charts.check_can_draw(chart)
    found = [resolve.command_line(source) for source in sources]
    if value_type is not None and not any(one.needs_value_type for one in found):
        raise click.UsageError("--value-type is for an aggregator factory, and no source is one")
    aggregated = None if value_type is None else resolve.command_line(value_type)
    values = [
        value_types.applied(one, aggregated if one.needs_value_type else None).value()
        for one in found
    ]
    comparison = compare(dict(zip(labels or _names(sources), values, strict=True)))
    scale = Scale(clients, rounds)
    if scale.scopes() and not isinstance(values[0], Payload):
        raise click.UsageError("--clients and --rounds scale rounds, and these are models or types")
    notes = charts.draw_comparison(chart, comparison, scale) if chart else []
    output.show(
        form,
        document=lambda: _document(comparison, scale),
        tables=lambda: comparisons.tables(comparison, scale, top),
        records=lambda: comparisons.as_records(comparison, scale),
    )
    output.warn([*warnings_of(comparison), *notes])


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


def _document(comparison: Comparison, scale: Scale) -> dict[str, Any]:
    document = comparison.to_dict()
    for entry, value in zip(document["entries"], comparison.entries.values(), strict=True):
        if isinstance(value, Payload):
            entry.update(scale.to_dict(value))
    return document

"""`fedcount compare`."""

import collections
from pathlib import Path
from typing import Any

import click

from fedcount import _sources
from fedcount._cli import options, output
from fedcount._core.comparison import Comparison, compare, warnings_of
from fedcount._core.payload import Payload
from fedcount._core.traffic import Run
from fedcount._report import charts, comparisons
from fedcount._signatures import libraries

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
    found = [_sources.resolve(source) for source in sources]
    if value_type is not None and not any(map(libraries.is_factory, found)):
        raise click.UsageError("--value-type is for an aggregator factory, and no source is one")
    aggregated = None if value_type is None else _sources.resolve(value_type)
    values = [
        _sources.value_of(one, aggregated if libraries.is_factory(one) else None) for one in found
    ]
    comparison = compare(dict(zip(labels or _names(sources), values, strict=True)))
    run = Run(clients, rounds)
    if run.scopes() and not isinstance(values[0], Payload):
        raise click.UsageError("--clients and --rounds scale rounds, and these are models or types")
    notes = charts.draw_comparison(chart, comparison, run) if chart else []
    output.show(
        form,
        document=lambda: _document(comparison, run),
        tables=lambda: comparisons.tables(comparison, run, top),
        records=lambda: comparisons.as_records(comparison, run),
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


def _document(comparison: Comparison, run: Run) -> dict[str, Any]:
    document = comparison.to_dict()
    for entry, value in zip(document["entries"], comparison.entries.values(), strict=True):
        if isinstance(value, Payload):
            entry.update(run.to_dict(value))
    return document

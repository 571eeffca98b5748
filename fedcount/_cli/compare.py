"""`fedcount compare`."""

import collections
import functools
from pathlib import Path

import click

from fedcount._cli import comparison_output, options
from fedcount._comparing.comparison import Comparison
from fedcount._comparing.figures import Compared
from fedcount._comparing.scores import scoring
from fedcount._core import adjusting
from fedcount._core.adjustments import Adjustments
from fedcount._core.traffic import Scale
from fedcount._core.user_values import Assume, Bits
from fedcount._sources import models, resolve, value_types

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
@options.packed()
@click.option(
    "--scores",
    "logs",
    multiple=True,
    metavar="FILE",
    help="A CSV log of scores by round. Give one for each source, or each that has no scores.",
)
@click.option(
    "--score",
    multiple=True,
    metavar="NAME",
    help="Which score, such as accuracy. Give one for all sources, or one for each.",
)
@click.option(
    "--round-column",
    multiple=True,
    metavar="NAME",
    help="The logs' column of rounds, as NAME+1 if its first round is 0. Give one for all logs, or"
    " one for each.",
)
@click.option(
    "--target", metavar="SCORE", help="The score to reach, such as 0.9, or '<=0.3' for a loss."
)
@options.adjustments()
@options.model()
@options.python()
@comparison_output.layout_options
def command(
    sources: tuple[str, ...],
    labels: tuple[str, ...],
    value_type: str | None,
    clients: int | None,
    rounds: int | None,
    uplink: str | None,
    downlink: str | None,
    packed: bool,
    logs: tuple[str, ...],
    score: tuple[str, ...],
    round_column: tuple[str, ...],
    target: str | None,
    include: tuple[str, ...],
    exclude: tuple[str, ...],
    assume: Assume | None,
    bits: Bits | None,
    model: str | None,
    python: str | None,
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
      fedcount compare a.pb b.pb --clients 10 --scores a.csv --scores b.csv --target 0.9
    """
    if len(sources) < 2:
        raise click.UsageError("give two or more sources")
    if labels and not len(sources) == len(labels) == len(set(labels)):
        raise click.UsageError(f"give each of the {len(sources)} sources a --label of its own")
    names = list(labels) or _names(sources)

    def scores_of(logged: list[str]) -> scoring.Request:
        """Reads the logs, which are of the sources with these names."""
        paths = dict(zip(logged, logs, strict=True))
        wanted = _one_or_each("--score", score, names, "source")
        counters = _one_or_each("--round-column", round_column, logged, "log")
        return scoring.request(names, paths, wanted, target, counters)

    # Building a source may take a minute, so what can be refused at once is.
    Scale.of(uplink=uplink, downlink=downlink, dashes="--")
    layout = comparison_output.checked(form, columns, unit, top, chart)
    adjustments = Adjustments.of(
        include=include, exclude=exclude, assume=assume, bits=bits, dashes="--"
    )
    request = scores_of(names[: len(logs)]) if len(logs) in (0, len(names)) else None
    values = _values(dict(zip(names, sources, strict=True)), value_type, model, python)
    request = request or scores_of(_without_scores(values, len(logs)))
    values = adjusting.applied_to_each(values, adjustments)
    comparison = Comparison(
        values,
        clients=clients,
        rounds=rounds,
        uplink=uplink,
        downlink=downlink,
        packed=packed,
        _scoring=request.scoring(values, rounds),
    )
    comparison_output.show(comparison, layout)


def _values(
    sources: dict[str, str], value_type: str | None, model: str | None, python: str | None
) -> dict[str, Compared]:
    """Builds or reads each source, and labels it with the model's names."""
    read = functools.partial(resolve.command_line, python=resolve.interpreter(python))
    found = {name: read(source) for name, source in sources.items()}
    if value_type is not None and not any(one.needs_value_type for one in found.values()):
        raise click.UsageError("--value-type is for an aggregator factory, and no source is one")
    aggregated = None if value_type is None else read(value_type)
    values = {
        name: value_types.applied(one, aggregated if one.needs_value_type else None).value()
        for name, one in found.items()
    }
    return models.labelled_each(values, None if model is None else read(model))


def _without_scores(values: dict[str, Compared], logs: int) -> list[str]:
    """Returns the names of the sources that have no scores, which must be as many as the logs."""
    names = [name for name, value in values.items() if not scoring.own_scores(value)]
    if len(names) != logs:
        other = f", or for each of the {len(names)} without scores" if names else ""
        raise click.UsageError(
            f"give --scores once for each of the {len(values)} sources"
            + (other if len(names) < len(values) else "")
        )
    return names


def _one_or_each(
    option: str, given: tuple[str, ...], names: list[str], what: str
) -> scoring.ColumnNames | None:
    if len(given) <= 1:
        return given[0] if given else None
    if len(given) != len(names):
        raise click.UsageError(f"give {option} once, or once for each {what}")
    return dict(zip(names, given, strict=True))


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

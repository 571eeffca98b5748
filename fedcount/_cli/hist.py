"""`fedcount hist`."""

import re
from pathlib import Path

import click

from fedcount._cli import options, output, progress
from fedcount._core.errors import FedcountError, naming
from fedcount._core.sources import Source
from fedcount._sources import resolve


class _Hist(click.Command):
    """Takes `--percentiles 5,95` as well as `--percentiles 5 95`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread: list[str] = []
        for argument in args:
            if argument.startswith("--percentiles="):
                spread += re.split("[=,]", argument)
            else:
                spread += argument.split(",") if spread[-1:] == ["--percentiles"] else [argument]
        return super().parse_args(ctx, spread)


@click.command("hist", cls=_Hist)
@click.argument("source", type=options.FILE)
@click.option(
    "--bins", type=options.POSITIVE, default=50, metavar="N", help="How many bins. [default: 50]"
)
@click.option(
    "--percentiles",
    type=float,
    nargs=2,
    default=(1, 99),
    metavar="LOW HIGH",
    help="The range drawn. [default: 1 99]",
)
@options.globs()
@click.option("--title", help="The title. [default: the source]")
@options.chart()
@options.forms()
def command(
    source: Path,
    bins: int,
    percentiles: tuple[float, float],
    include: tuple[str, ...],
    exclude: tuple[str, ...],
    title: str | None,
    chart: Path | None,
    form: str,
) -> None:
    """Draw the distribution of the weights in a model file.

    \b
      fedcount hist model.keras --include '*kernel' --output weights.png
    """
    from fedcount._analysis import histogram
    from fedcount._formats import reading
    from fedcount._report import charts, histograms

    resolve.check_is_no_app(source)
    if not 0 <= percentiles[0] < percentiles[1] <= 100:
        raise click.UsageError("--percentiles takes two numbers from 0 to 100, the lower first")
    if chart:
        charts.check_can_draw(chart)
    with naming(source), progress.of_tasks() as start_task:
        contents = reading.read(source)
        if isinstance(contents, Source):
            raise FedcountError("holds no values to draw: it is a computation, a report or a type")
        drawn = histogram.of_weights(
            contents,
            bins=bins,
            between=percentiles,
            include=include,
            exclude=exclude,
            progress=start_task,
        )
    heading = f"Weights of {source}" if title is None else title
    notes = []
    if chart:
        notes = charts.draw_histogram(
            chart, drawn.edges, drawn.counts, heading, histograms.caption(drawn)
        )
    if not chart or form != "table":
        output.show(
            form,
            document=drawn.to_dict,
            tables=lambda: histograms.tables(drawn, heading),
            records=lambda: (
                ("from", "to", "count"),
                zip(drawn.edges, drawn.edges[1:], drawn.counts, strict=False),
            ),
        )
    output.warn([*drawn.warnings, *notes])

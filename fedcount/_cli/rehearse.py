"""`fedcount rehearse`."""

import math

import click

from fedcount._cli import options, output, rehearsal_progress
from fedcount._core.traffic import Scale
from fedcount._rehearsal import rehearsing
from fedcount._report import runs


@click.command("rehearse")
@click.argument("app")
@click.option(
    "--nodes",
    type=options.POSITIVE,
    metavar="N",
    help="How many clients. The default is the app's num-supernodes, or else 2.",
)
@click.option(
    "--run-config",
    multiple=True,
    metavar="TEXT",
    help="Override the app's config as `flwr run` does, such as 'lr=0.1 model=\"small\"'.",
)
@click.option(
    "--node-config", multiple=True, metavar="TEXT", help="Add to the config of every node."
)
@click.option(
    "--stop-after", type=options.POSITIVE, metavar="K", help="Rehearse only the first K rounds."
)
@click.option(
    "--rounds",
    type=options.POSITIVE,
    metavar="R",
    help="Rounds in the run. Those not rehearsed are taken to be like the last that was.",
)
@click.option("--no-data", is_flag=True, help="Load no dataset and no weights, and don't train.")
@click.option(
    "--loader",
    "loaders",
    multiple=True,
    metavar="MODULE:FUNCTION",
    help="With --no-data, a function of the app that loads its data. Repeatable.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="End the app, and fail, after this long.",
)
@options.links()
@options.top("tensors each way")
@options.forms()
def command(
    app: str,
    nodes: int | None,
    run_config: tuple[str, ...],
    node_config: tuple[str, ...],
    stop_after: int | None,
    rounds: int | None,
    no_data: bool,
    loaders: tuple[str, ...],
    timeout: float | None,
    uplink: str | None,
    downlink: str | None,
    top: int | None,
    form: str,
) -> None:
    """Run a Flower app with no server, and say what it sends.

    APP is the folder with the app's pyproject.toml. This runs the app's code.

    \b
      fedcount rehearse . --nodes 10
      fedcount rehearse . --no-data --stop-after 2 --rounds 200
    """
    if timeout is not None and math.isnan(timeout):
        raise click.BadParameter("nan is not a number of seconds.", param_hint="--timeout")
    down, up = options.rates(downlink, uplink)
    scale = Scale(downlink=down, uplink=up)
    with rehearsal_progress.shown() as progress:
        run = rehearsing.rehearse(
            app,
            nodes=nodes,
            rounds=rounds,
            stop_after=stop_after,
            run_config=run_config,
            node_config=node_config,
            data=not no_data,
            loaders=loaders,
            timeout=timeout,
            progress=progress,
        )
    output.show(
        form,
        document=lambda: run.to_dict() | scale.to_dict(run.heaviest),
        tables=lambda: runs.tables(run, scale, top or runs.TOP),
        records=lambda: (runs.CSV_HEADER, runs.records(run)),
    )
    output.warn(run.warnings)

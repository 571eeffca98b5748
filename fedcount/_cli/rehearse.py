"""`fedcount rehearse`."""

from typing import Any

import click

from fedcount._cli import options, output, rehearsal_options, rehearsal_progress
from fedcount._core.errors import FedcountError
from fedcount._core.traffic import Scale
from fedcount._report import runs
from fedcount._sources import programs


@click.command("rehearse")
@click.argument("app", metavar="TARGET")
@rehearsal_options.all_of_them
@options.adjustments()
@options.links()
@options.top("tensors each way")
@options.forms()
def command(
    app: str,
    no_data: bool,
    uplink: str | None,
    downlink: str | None,
    top: int | None,
    form: str,
    **given: Any,
) -> None:
    """Run a program with no server, and say what it sends.

    TARGET is a Flower app's folder, or a script, a module or a notebook that starts Flower or has
    a fedcount.Meter. This runs its code. What follows -- is the script's own arguments.

    \b
      fedcount rehearse . --nodes 10
      fedcount rehearse . --no-data --stop-after 2 --rounds 200
      fedcount rehearse main.py -- --rounds 3
      fedcount rehearse server.py --client 'client.py --id {i}' --nodes 3
    """
    scale = Scale.of(uplink=uplink, downlink=downlink, dashes="--")
    advice: list[str] = []
    with rehearsal_progress.shown() as progress:
        run = programs.rehearse(
            app,
            data=not no_data,
            progress=progress,
            advise=advice.append,
            is_stored=form != "table",
            dashes="--",
            **given,
        )
    if not run.complete and not run.heaviest.down.bytes + run.heaviest.up.bytes:
        error = FedcountError(
            "; ".join([f"{app}: nothing was counted: {run.warnings[1]}", *advice])
        )
        vars(error)["__notes__"] = [line for text in run.warnings[2:] for line in text.split("\n")]
        raise error
    output.show(
        form,
        document=lambda: run.to_dict() | scale.to_dict(run.heaviest),
        tables=lambda: runs.tables(run, scale, top or runs.TOP),
        records=lambda: (runs.CSV_HEADER, runs.records(run)),
    )
    output.warn([*run.warnings, *(f"to count the rest, {one}" for one in advice)])

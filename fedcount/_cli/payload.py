"""`fedcount payload`."""

import functools
from pathlib import Path

import click

from fedcount._cli import options, output
from fedcount._comparing import figures
from fedcount._comparing.comparison import extent
from fedcount._core import disk
from fedcount._core.adjustments import Adjustments
from fedcount._core.errors import FedcountError
from fedcount._core.run import Run, provenance
from fedcount._core.sources import Rehearsed
from fedcount._core.traffic import Scale, scaled
from fedcount._core.user_values import Assume, Bits
from fedcount._report import amounts, payloads
from fedcount._sources import resolve, value_types


@click.command("payload")
@click.argument("source")
@options.rounds()
@options.model()
@options.python()
@options.links()
@options.packed()
@click.option(
    "--save", type=options.FILE, metavar="FILE", help="Save the computation, to read without TFF."
)
@options.adjustments()
@click.option(
    "--depth",
    type=options.POSITIVE,
    metavar="N",
    help="Join rows whose paths share their first N parts.",
)
@click.option("--all", "show_all", is_flag=True, help="Give each scalar a row of its own.")
@options.top("tensors each way")
@options.forms()
def command(
    source: str,
    value_type: str | None,
    clients: int | None,
    rounds: int | None,
    model: str | None,
    python: str | None,
    assume: Assume | None,
    bits: Bits | None,
    uplink: str | None,
    downlink: str | None,
    packed: bool,
    save: Path | None,
    include: tuple[str, ...],
    exclude: tuple[str, ...],
    depth: int | None,
    show_all: bool,
    top: int | None,
    form: str,
) -> None:
    """Say what one client receives and sends in one round.

    \b
      fedcount payload train.py:process --clients 100 --save round.pb
      fedcount payload round.pb --model model.keras --include 'update/*'
      fedcount payload aggregators.py:compressed --value-type model.keras
    """
    adjustments = Adjustments.of(
        include=include, exclude=exclude, assume=assume, bits=bits, dashes="--"
    )
    scale = Scale.of(
        clients=clients, rounds=rounds, uplink=uplink, downlink=downlink, packed=packed, dashes="--"
    )
    if save:
        from fedcount._formats import computation

        disk.check_can_write(save, computation.KIND)
    resolved = functools.partial(resolve.command_line, python=resolve.interpreter(python))
    found = resolved(source)
    if scale.scopes() and isinstance(found, Rehearsed):
        raise FedcountError(f"{source}: {_why_no_multiple(found.value())}")
    aggregated = None if value_type is None else resolved(value_type)
    one_round = value_types.round_of(found, aggregated)
    whole = one_round.sent()
    if model is not None:
        from fedcount._sources import models

        whole = models.labelled(whole, resolved(model))
    sent = scaled(adjustments.apply_to_round(whole), scale)
    if save:
        disk.write_file(save, one_round.serialized(), computation.KIND)
    output.show(
        form,
        document=sent.to_dict,
        tables=lambda: payloads.tables(
            sent,
            top=top,
            depth=depth,
            fold_scalars=form == "table" and not (show_all or include or depth),
        ),
        records=lambda: (payloads.CSV_HEADER, payloads.records(sent)),
    )
    output.warn(sent.warnings)
    if depth and form in ("json", "csv"):
        output.warn([f"{form.upper()} lists every tensor, whatever --depth says"])
    if form == "csv" and scale.to_dict(sent):
        output.warn(
            ["CSV is per client and round; traffic and times are in the table and the JSON"]
        )


def _why_no_multiple(run: Run) -> str:
    advice = (
        ""
        if provenance(run).metered
        else "; for another total, rehearse it with --nodes and --rounds"
    )
    return (
        "--clients and --rounds multiply one round, but a run's clients and rounds may differ. This"
        f" one moves {amounts.size(figures.whole_run(run, Scale()))} in {extent(run)}{advice}"
    )

"""`fedcount payload`."""

from pathlib import Path

import click

from fedcount._cli import options, output
from fedcount._core import disk, quantities
from fedcount._core.basis import Basis
from fedcount._core.errors import naming
from fedcount._core.traffic import Scale
from fedcount._report import payloads
from fedcount._sources import resolve, value_types


@click.command("payload")
@click.argument("source")
@options.rounds()
@click.option(
    "--uplink", metavar="RATE", help="A client's uplink, such as 10Mbit/s: adds its time."
)
@click.option("--downlink", metavar="RATE", help="A client's downlink: adds its time.")
@click.option("--packed", is_flag=True, help="Base traffic and times on packed bytes.")
@click.option(
    "--save", type=options.FILE, metavar="FILE", help="Save the computation, to read without TFF."
)
@options.top("tensors each way")
@options.forms()
def command(
    source: str,
    value_type: str | None,
    clients: int | None,
    rounds: int | None,
    uplink: str | None,
    downlink: str | None,
    packed: bool,
    save: Path | None,
    top: int | None,
    form: str,
) -> None:
    """Say what one client receives and sends in one round.

    \b
      fedcount payload train.py:process --clients 100 --save round.pb
      fedcount payload aggregators.py:compressed --value-type model.keras
    """
    with naming("--downlink"):
        down = None if downlink is None else quantities.parse_rate(downlink)
    with naming("--uplink"):
        up = None if uplink is None else quantities.parse_rate(uplink)
    scale = Scale(clients, rounds, down, up, Basis.of_flag(packed))
    if save:
        from fedcount._formats import computation

        disk.check_can_write(save, computation.KIND)
    found = resolve.command_line(source)
    aggregated = None if value_type is None else resolve.command_line(value_type)
    one_round = value_types.round_of(found, aggregated)
    sent = one_round.sent()
    if save:
        disk.write_file(save, one_round.serialized(), computation.KIND)
    output.show(
        form,
        document=lambda: sent.to_dict() | scale.to_dict(sent),
        tables=lambda: payloads.tables(sent, scale, top),
        records=lambda: (payloads.CSV_HEADER, payloads.records(sent)),
    )
    output.warn(sent.warnings)
    if form == "csv" and scale.to_dict(sent):
        output.warn(
            ["CSV is per client and round; traffic and times are in the table and the JSON"]
        )

"""`fedcount count`."""

import click

from fedcount._cli import options, output
from fedcount._core import paths
from fedcount._core.errors import FedcountError
from fedcount._core.inventory import knows_trainable, part_of
from fedcount._core.tensor import FIELDS, ROLES
from fedcount._report import inventories, rows
from fedcount._sources import resolve


@click.command("count")
@click.argument("source")
@options.python()
@options.globs()
@click.option("--trainable", is_flag=True, help="Keep only the trainable weights.")
@click.option(
    "--role",
    "roles",
    multiple=True,
    type=click.Choice(ROLES),
    help="Keep only this role. Repeatable.",
)
@click.option(
    "--depth",
    type=options.POSITIVE,
    metavar="N",
    help="Join rows whose paths share their first N parts.",
)
@options.top("rows")
@options.forms()
def command(
    source: str,
    python: str | None,
    include: tuple[str, ...],
    exclude: tuple[str, ...],
    trainable: bool,
    roles: tuple[str, ...],
    depth: int | None,
    top: int | None,
    form: str,
) -> None:
    """List the tensors of a model, a type or a signature.

    \b
      fedcount count model.keras --trainable
      fedcount count '<w=float32[784,10],b=float32[10]>'
    """
    whole = resolve.command_line(source, python=resolve.interpreter(python)).inventory()
    if trainable and whole and not knows_trainable(whole):
        raise FedcountError("the source doesn't say which tensors are trainable; try --role model")
    is_selected = paths.selector(include, exclude)
    kept = [
        tensor
        for tensor in whole
        if is_selected(tensor)
        and tensor.role in (roles or ROLES)
        and (tensor.trainable or not trainable)
    ]
    warnings = paths.unmatched([*include, *exclude], whole)
    if whole and not kept:
        warnings.append("the options leave no tensors")
    inventory = part_of(whole, kept, *warnings)
    output.show(
        form,
        document=inventory.to_dict,
        tables=lambda: inventories.tables(inventory, depth, top),
        records=lambda: (FIELDS, rows.records(rows.fold(inventory, depth, top))),
    )
    output.warn(inventory.warnings)
    if form == "json" and (depth or top):
        output.warn(["JSON lists every tensor, whatever --depth and --top say"])

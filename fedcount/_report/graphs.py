"""The tables of `fedcount graph`."""

from fedcount._analysis.graph_summary import Summary
from fedcount._core import units
from fedcount._core.tensor import shape_text
from fedcount._report import inventories
from fedcount._report.table import Column, Table, numbers


def tables(summary: Summary) -> list[Table]:
    about = Table(f"Tags: {', '.join(summary.tags) or 'none'}")
    if summary.source:
        about.notes.append(
            f"Verified against .source.json: {units.plural(len(summary.source['files']), 'file')}."
        )
    found = [about]
    for name, signature in summary.signatures.items():
        columns = [
            Column("name"),
            Column("side"),
            Column("dtype"),
            Column("shape"),
            Column("tensor", is_detail=True),
        ]
        rows = [
            [
                key,
                side,
                port["dtype"] or "?",
                shape_text(port["shape"]),
                port["name"] or "(composite)",
            ]
            for side in ("input", "output")
            for key, port in signature[f"{side}s"].items()
        ]
        found.append(Table(f"Signature {name}", columns, rows))
    if not summary.signatures:
        found.append(Table("Signatures: none"))
    inventory = summary.inventory
    variables = inventories.tables(inventory)[0]
    variables.title = "Variables" if inventory else "Variables: none"
    counts = summary.op_counts
    ops = Table(
        "Ops",
        [Column("op"), *numbers("count")],
        [[op, units.count(count)] for op, count in counts.items()],
        [["total", units.count(sum(counts.values()))]],
    )
    if functions := len(summary.meta.graph_def.library.function):
        ops.notes.append(f"The counts include the graph's {units.plural(functions, 'function')}.")
    return [*found, variables, ops]

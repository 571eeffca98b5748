"""`fedcount graph`."""

from pathlib import Path

import click

from fedcount._cli import options, output, progress
from fedcount._core.errors import naming
from fedcount._sources import resolve


@click.command("graph")
@click.argument("source", type=options.FILE)
@click.option(
    "--tags",
    multiple=True,
    metavar="A,B",
    help="The meta graph with these tags; '' is the untagged one.",
)
@click.option(
    "--output",
    "folder",
    type=options.FILE,
    metavar="DIR",
    help="Export the graph and its values to a new folder.",
)
@options.forms("json", "markdown")
def command(source: Path, tags: tuple[str, ...], folder: Path | None, form: str) -> None:
    """Inspect or export a SavedModel or a GraphDef.

    \b
      fedcount graph saved_model/ --tags serve --output exported/
    """
    from fedcount._analysis import graph_summary
    from fedcount._report import graphs

    resolve.check_is_no_app(source)
    wanted = [tag.strip() for group in tags for tag in group.split(",") if tag.strip()]
    with naming(source):
        summary = graph_summary.summarize(source, wanted if tags else None)
        warnings = list(summary.inventory.warnings)
        if folder:
            from fedcount._analysis import export

            with progress.of_tasks() as start_task:
                warnings += export.write(summary, folder, start_task)
    output.show(form, document=summary.to_dict, tables=lambda: graphs.tables(summary))
    output.warn(warnings)

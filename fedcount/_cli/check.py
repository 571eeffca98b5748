"""`fedcount check`."""

import sys
from pathlib import Path

import click

from fedcount._budgets import budget_file
from fedcount._budgets.checker import Checker
from fedcount._budgets.updating import NewBaselines
from fedcount._cli import options, output, rehearsal_progress
from fedcount._report import verdicts

_BROKEN = 1


@click.command("check")
@click.argument("file", required=False, type=options.FILE)
@click.option("--update", is_flag=True, help="Write each baseline anew, from its own budget.")
@options.forms()
@click.pass_context
def command(context: click.Context, file: Path | None, update: bool, form: str) -> None:
    """Hold rounds, Flower programs and models to their budgets.

    With no FILE, it takes the nearest fedcount.toml or pyproject.toml. It exits 1 if a
    limit is broken, or can't be proved to hold.

    \b
      [[budget]]
      source = "rounds/fedavg.pb"
      max_up = "2 MB"
    """
    path, notes = (file, []) if file else budget_file.nearest(Path.cwd())
    entries, new = budget_file.load(path), NewBaselines()
    with rehearsal_progress.shown() as progress:
        checker = Checker(path, progress)
        outcomes = checker.update(entries, new) if update else list(map(checker.check, entries))
    new.write(output.json_text)
    warnings = notes + [f"{one.name}: {warning}" for one in outcomes for warning in one.warnings]
    output.show(
        form,
        document=lambda: verdicts.to_dict(path, outcomes, warnings),
        tables=lambda: verdicts.tables(outcomes, notes),
        records=lambda: (verdicts.CSV_HEADER, verdicts.records(outcomes, notes)),
    )
    # A terminal shows both streams, so it would show the table's notes twice.
    shown = {*notes, *(f"{one.name}: {note}" for one in outcomes for note in one.notes)}
    is_seen = form == "table" and sys.stdout.isatty()
    output.warn(warning for warning in warnings if not (is_seen and warning in shown))
    if not verdicts.passed(outcomes):
        context.exit(_BROKEN)

"""`fedcount check`."""

from pathlib import Path

import click

from fedcount._budgets import budget_file
from fedcount._budgets.checker import Checker
from fedcount._budgets.updating import NewBaselines
from fedcount._cli import options, output, rehearsal_progress
from fedcount._report.verdicts import report

_BROKEN = 1


@click.command("check")
@click.argument("file", required=False, type=options.FILE)
@click.option("--update", is_flag=True, help="Write each baseline anew, from its own budget.")
@options.forms()
@click.pass_context
def command(context: click.Context, file: Path | None, update: bool, form: str) -> None:
    """Hold rounds, programs and models to their budgets.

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
    output.show(
        form,
        document=lambda: report.to_dict(path, outcomes, notes),
        tables=lambda: report.tables(outcomes, notes),
        records=lambda: (report.CSV_HEADER, report.records(outcomes, notes)),
    )
    # A terminal and a CI's log show both streams, so what a table says isn't said again.
    is_for_programs = form in ("json", "csv")
    unsaid = report.once_each(
        (outcome.name, warning)
        for outcome in outcomes
        for warning in outcome.warnings
        if is_for_programs or warning not in outcome.notes
    )
    output.warn([*notes, *unsaid] if is_for_programs else unsaid)
    if not all(outcome.passed for outcome in outcomes):
        context.exit(_BROKEN)

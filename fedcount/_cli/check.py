"""`fedcount check`."""

from pathlib import Path

import click

from fedcount._budgets import budget_file
from fedcount._budgets.checker import Checker
from fedcount._cli import options, output, rehearsal_progress
from fedcount._report import verdicts

_BROKEN = 1


@click.command("check")
@click.argument("file", required=False, type=options.FILE)
@options.forms()
@click.pass_context
def command(context: click.Context, file: Path | None, form: str) -> None:
    """Hold rounds, Flower apps and models to their budgets.

    With no FILE, it takes the nearest fedcount.toml or pyproject.toml. It exits 1 if a
    limit is broken, or an unknown size makes it unprovable.

    \b
      [[budget]]
      source = "rounds/fedavg.pb"
      max_up = "2 MB"
    """
    path, warnings = (file, []) if file else budget_file.nearest(Path.cwd())
    entries = budget_file.load(path)
    with rehearsal_progress.shown() as progress:
        outcomes = list(map(Checker(path, progress).check, entries))
    warnings += [
        f"{outcome.name}: {warning}" for outcome in outcomes for warning in outcome.warnings
    ]
    output.show(
        form,
        document=lambda: verdicts.to_dict(path, outcomes, warnings),
        tables=lambda: verdicts.tables(outcomes),
        records=lambda: (verdicts.CSV_HEADER, verdicts.records(outcomes)),
    )
    output.warn(warnings)
    if not verdicts.passed(outcomes):
        context.exit(_BROKEN)

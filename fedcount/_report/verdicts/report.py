"""The report of `check`: as tables, as JSON and as CSV."""

import collections
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from fedcount._core import run as runs
from fedcount._core import units
from fedcount._core.errors import some
from fedcount._core.inventory import SCHEMA
from fedcount._limits.results import Outcome, Result, Verdict
from fedcount._limits.table import Extent
from fedcount._report.latex import Footnote
from fedcount._report.table import Column, Table, numbers
from fedcount._report.verdicts import tensors, words

_OF_A_RUN = (
    *("clients", "clients_from", "clients_that_ran"),
    *("rounds", "rehearsed_rounds", "planned_rounds", "data"),
)
# Programs read by position, so a new column goes last.
CSV_HEADER = (
    *("budget", "key", "unit", "figure", "exact", "limit", "headroom", "passed"),
    *("left_out_bytes", "projected", *_OF_A_RUN, "notes"),
    *("verdict", "measure", "at_most", "wire_bytes", "assumed"),
)
_WORDS = {Verdict.HELD: "ok", Verdict.BROKEN: "BROKEN", Verdict.UNKNOWN: "UNKNOWN"}


def tables(outcomes: list[Outcome], notes: list[str]) -> list[Table]:
    """Returns a row for each limit, then why any fails. `notes` are about the whole file."""
    columns = [Column("budget"), Column("check"), *numbers("figure", "limit", "headroom")]
    table = Table("", [*columns, Column("result")])
    table.rows += [_row(outcome, result) for outcome in outcomes for result in outcome.results]
    said = once_each((one.name, note) for one in outcomes for note in _notes(one))
    table.notes += [f"{note}." for note in (*said, *notes)]
    if any(one.run and not one.run.data for one in outcomes):  # LaTeX prints only a footnote.
        table.notes = [Footnote(note) if "predicted" in note else note for note in table.notes]
    failures = [part for one in outcomes if not one.passed for part in _failures(one)]
    return [table, *failures, Table("", notes=[_closing(outcomes)])]


def once_each(remarks: Iterable[tuple[str, str]]) -> list[str]:
    """Returns each text among (name, text) pairs once, after the names that it is about."""
    names: dict[str, dict[str, None]] = {}
    for name, text in remarks:
        names.setdefault(text, {})[name] = None
    return [f"{some(list(found))}: {text}" for text, found in names.items()]


def _row(outcome: Outcome, result: Result) -> list[str]:
    figure, bound = words.figure_and_bound(result)
    check = ", ".join(filter(None, (result.key, result.figure.measure.qualifier)))
    word = "ok (over on the wire)" if result.is_broken_on_the_wire else _WORDS[result.verdict]
    return [outcome.name, check, figure, bound, _headroom(result), word]


def _headroom(result: Result) -> str:
    if (room := result.headroom) is None:
        return "?"
    return ("-" if room < 0 else "") + words.amount(result, abs(room), result.figure.exact)


def _notes(outcome: Outcome) -> list[str]:
    return [
        *words.rests_on(outcome),
        *words.left_out(outcome.results),
        *words.on_the_wire(outcome.results),
    ]


def _failures(outcome: Outcome) -> Iterator[Table]:
    """Yields why the limits fail, with each doubt once, and one table of tensors."""
    failed = [result for result in outcome.results if not result.passed]
    doubted = [result for result in failed if result.verdict is Verdict.UNKNOWN and result.doubt]
    lines = [words.headline(result) for result in failed if result not in doubted]
    lines += once_each((result.key, f"unprovable, as {result.doubt}") for result in doubted)
    lines += [
        f"{one.key}: {one.objection}" for one in failed if one.objection and one not in doubted
    ]
    yield Table("", notes=[f"{outcome.name}: {line}." for line in lines])
    listing = tensors.listing(failed)
    if listing.rows:
        listing.title = f"{outcome.name}: {listing.title}"
        yield listing


def _closing(outcomes: list[Outcome]) -> str:
    results = [result for outcome in outcomes for result in outcome.results]
    counts = collections.Counter(result.verdict for result in results)
    failed = [verdict for verdict in (Verdict.BROKEN, Verdict.UNKNOWN) if counts[verdict]]
    text = f"{units.plural(len(results), 'limit')} held"
    if failed:
        text = f"{counts[failed[0]]:,} of {units.plural(len(results), 'limit')} {failed[0].value}"
    if len(failed) > 1:
        text += f", and {counts[Verdict.UNKNOWN]:,} unknown"
    is_per_round = any(result.limit.extent is Extent.ROUND for result in results)
    return f"{text}.{' Up and down are per client and round.' if is_per_round else ''}"


def records(outcomes: list[Outcome], notes: list[str]) -> list[list[object]]:
    """Returns a row of `CSV_HEADER` for each limit."""
    rows = []
    for outcome in outcomes:
        shared = _of_run(outcome) or dict.fromkeys(_OF_A_RUN)
        shared |= {"budget": outcome.name, "assumed": outcome.assumed}
        for result in outcome.results:
            said = ". ".join(filter(None, (result.doubt, *outcome.notes, *notes)))
            fields = shared | _fields(result) | {"notes": said}
            rows.append([fields[column] for column in CSV_HEADER])
    return rows


def to_dict(path: Path, outcomes: list[Outcome], notes: list[str]) -> dict[str, Any]:
    """Returns what `fedcount check --json` prints."""
    return {
        "schema": SCHEMA,
        "kind": "check",
        "file": str(path),
        "passed": all(outcome.passed for outcome in outcomes),
        "budgets": [
            {
                "name": outcome.name,
                "passed": outcome.passed,
                "limits": [
                    _fields(result) | {"message": None if result.passed else words.message(result)}
                    for result in outcome.results
                ],
                "run": _of_run(outcome),
                "notes": list(outcome.notes),
                "assumed": outcome.assumed,
            }
            for outcome in outcomes
        ],
        "warnings": [*notes, *(f"{one.name}: {text}" for one in outcomes for text in one.warnings)],
    }


def _fields(result: Result) -> dict[str, Any]:
    left_out, is_known = result.left_out or (0, True)
    return {
        "key": result.key,
        "unit": result.limit.unit,
        "figure": result.figure.least,
        "exact": result.figure.exact,
        "limit": result.bound,
        "headroom": result.headroom,
        "passed": result.passed,
        "left_out_bytes": left_out if is_known else None,
        "projected": result.figure.projected,
        "verdict": result.verdict.value,
        "measure": result.figure.measure.value,
        "at_most": result.figure.most,
        "wire_bytes": result.wire_bytes,
    }


def _of_run(outcome: Outcome) -> dict[str, Any] | None:
    if (run := outcome.run) is None:
        return None
    clients = run.clients, runs.provenance(run).clients_from, runs.clients_that_ran(run)
    rounds = run.rounds, run.rehearsed_rounds, run.planned_rounds
    return dict(zip(_OF_A_RUN, (*clients, *rounds, run.data), strict=True))

"""How a budget's results are told: as a table, as JSON, and as an assertion's message."""

from pathlib import Path
from typing import Any

from fedcount._comparing import changes
from fedcount._core import run as runs
from fedcount._core import units
from fedcount._core.inventory import SCHEMA
from fedcount._core.results import Outcome, Result
from fedcount._core.tensor import Tensor, type_text, weight
from fedcount._core.text import visible
from fedcount._report.runs import clients_in_words
from fedcount._report.table import Column, Table, numbers

_OF_A_RESULT = ("key", "unit", "figure", "exact", "limit", "headroom", "passed")
_OF_A_RUN = (
    *("clients", "clients_from", "clients_that_ran"),
    *("rounds", "rehearsed_rounds", "planned_rounds", "data"),
)
CSV_HEADER = ("budget", *_OF_A_RESULT, "left_out_bytes", "projected", *_OF_A_RUN, "notes")
_HEAVIEST = 5


def passed(outcomes: list[Outcome]) -> bool:
    return all(result.passed for outcome in outcomes for result in outcome.results)


def tables(outcomes: list[Outcome], notes: list[str]) -> list[Table]:
    """`notes` are about the whole file."""
    columns = [
        Column("budget"),
        Column("check"),
        *numbers("figure", "limit", "headroom"),
        Column("result"),
    ]
    table = Table("", columns)
    failures = []
    for outcome in outcomes:
        for result in outcome.results:
            verdict = (
                "ok" if result.passed else "BROKEN" if result.figure > result.limit else "UNKNOWN"
            )
            key = result.basis.marked(result.key, "{}, packed")
            figure, limit = _written(result)
            figure = f"≈ {figure}" if result.projected else figure
            table.rows.append([outcome.name, key, figure, limit, _headroom(result), verdict])
            if not result.passed:
                heading = f"{outcome.name}: {_headline(result)}"
                columns = [Column("tensor"), Column("type", is_detail=True)]
                columns += numbers("growth" if _growth(result) else "size")
                culprits = _culprits(result)
                failures.append(Table(heading, columns if culprits else [], culprits))
    count = units.plural(len(table.rows), "limit")
    closing = f"{len(failures)} of {count} broken." if failures else f"{count} held."
    for outcome in outcomes:
        told = (*_rests_on(outcome), *_left_out(outcome.results))
        table.notes += [f"{outcome.name}: {note}" for note in told]
    table.notes += [f"{note}." for note in notes]
    if any(
        result.key.endswith(("up", "down", "up)", "down)"))
        for o in outcomes
        for result in o.results
    ):
        closing += " Up and down are per client and round."
    return [table, *failures, Table("", notes=[closing])]


def _rests_on(outcome: Outcome) -> list[str]:
    """Returns a sentence on the run, if the source is one, and one for each note."""
    sentences = list(outcome.notes)
    if run := outcome.run:
        basis = [clients_in_words(run), _rounds_in_words(run)]
        sentences.insert(0, "; ".join(basis if run.data else [*basis, "without data"]))
    return [f"{sentence}." for sentence in sentences]


def _rounds_in_words(run: runs.Run) -> str:
    words, is_cut = units.plural(run.rounds, "round"), run.stopped or runs.grounds(run).next_round
    if run.planned_rounds not in (None, run.rounds):
        words += f" (the program plans {run.planned_rounds:,})"
    elif runs.is_projected(run) and run.planned_rounds:
        words += " (as the program plans)"
    elif runs.is_projected(run):
        words += " (as given; the program's own number is unknown)" if is_cut else " (as given)"
    if runs.is_projected(run):
        return f"{words}, projected (≈) from the first {run.rehearsed_rounds:,}"
    return f"{words}, stopped early" if is_cut else words


def _written(result: Result) -> tuple[str, str]:
    """Writes the figure and the limit, in whole bytes where rounding would hide the gap."""
    if result.unit != "bytes":
        return units.count(result.figure, result.exact), units.count(result.limit)
    if result.figure != result.limit and units.size(result.figure) == units.size(result.limit):
        return f"{units.count(result.figure, result.exact)} B", f"{result.limit:,} B"
    return units.size(result.figure, result.exact), units.size(result.limit)


def _amount(result: Result, number: int) -> str:
    return units.size(number) if result.unit == "bytes" else units.count(number)


def _headline(result: Result) -> str:
    """Says why it fails."""
    figure, limit = _written(result)
    excess = result.figure - result.limit
    if result.key == "secure" and result.figure:
        reason = f"{units.plural(result.figure, 'tensor')} sent up in the clear"
    elif excess > 0:
        by = units.bound(_amount(result, excess), result.exact)
        reason = f"{result.what} is {figure}, over the limit of {limit} by {by}; "
        reason += f"{result.doubt}; " if result.doubt else ""
        reason += "what grew" if _growth(result) else "the heaviest"
    elif result.doubt:
        return f"{result.key}: {result.what} is {figure}, which proves nothing: {result.doubt}"
    else:
        reason = f"{result.what} is {figure}; an unknown size makes the limit of {limit} unprovable"
    return f"{result.key}: {reason}:"


def _culprits(result: Result) -> list[list[str]]:
    """Gives the path, type and size of the tensors to look at."""
    if result.doubt and result.figure <= result.limit:
        return []
    if grown := _growth(result):
        return grown
    shown = result.basis.heaviest(result.tensors)[: None if result.key == "secure" else _HEAVIEST]
    return [[_name(t), type_text(t), units.size(result.basis.size(t))] for t in shown]


def _growth(result: Result) -> list[list[str]]:
    """Gives the tensors that grew past the baseline's, the most first."""
    if result.baseline is None or result.figure <= result.limit:
        return []
    grown = []
    for _, _, before, after in changes.between(result.baseline, result.tensors):
        now, then = (result.basis.size(t) if t else 0 for t in (after, before))
        more = None if now is None or then is None else now - then
        if after and weight(more) > 0:
            types = f"{type_text(before) if before else 'new'} -> {type_text(after)}"
            grown.append((more, [_name(after), types, f"+{units.size(more)}"]))
    return [row for _, row in sorted(grown, key=lambda pair: -weight(pair[0]))[:_HEAVIEST]]


def _name(tensor: Tensor) -> str:
    return f"{tensor.path} ({tensor.label})" if tensor.label else tensor.path


def _left_out(results: list[Result]) -> list[str]:
    amounts = [
        f"{units.size(*result.left_out)} from {result.key}"
        for result in results
        if result.left_out is not None
    ]
    return [f"the globs left out {', '.join(amounts)}."] if amounts else []


def message(result: Result) -> str:
    lines = (visible("  " + "  ".join(culprit)) for culprit in _culprits(result))
    return "\n".join([_headline(result), *lines, *_left_out([result])])


def failure_text(outcome: Outcome) -> str:
    """Returns an assertion's message: each limit that failed, and what the figures rest on."""
    failures = [message(result) for result in outcome.results if not result.passed]
    return "\n".join([*failures, *map(visible, _rests_on(outcome))])


def _headroom(result: Result) -> str:
    if result.headroom is None:
        return "?"
    return ("-" if result.headroom < 0 else "") + _amount(result, abs(result.headroom))


def records(outcomes: list[Outcome], notes: list[str]) -> list[list[object]]:
    return [
        [
            outcome.name,
            *_fields(result).values(),
            *(_of_run(outcome) or dict.fromkeys(_OF_A_RUN)).values(),
            ". ".join(filter(None, (result.doubt, *outcome.notes, *notes))),
        ]
        for outcome in outcomes
        for result in outcome.results
    ]


def to_dict(path: Path, outcomes: list[Outcome], warnings: list[str]) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "kind": "check",
        "file": str(path),
        "passed": passed(outcomes),
        "budgets": [
            {
                "name": outcome.name,
                "passed": passed([outcome]),
                "limits": [
                    _fields(result) | {"message": None if result.passed else message(result)}
                    for result in outcome.results
                ],
                "run": _of_run(outcome),
                "notes": list(outcome.notes),
            }
            for outcome in outcomes
        ],
        "warnings": warnings,
    }


def _fields(result: Result) -> dict[str, Any]:
    size, is_known = result.left_out or (0, True)
    fields = {field: getattr(result, field) for field in _OF_A_RESULT}
    return fields | {"left_out_bytes": size if is_known else None, "projected": result.projected}


def _of_run(outcome: Outcome) -> dict[str, Any] | None:
    if (run := outcome.run) is None:
        return None
    clients = run.clients, runs.grounds(run).clients_from, runs.clients_that_ran(run)
    rounds = run.rounds, run.rehearsed_rounds, run.planned_rounds
    return dict(zip(_OF_A_RUN, (*clients, *rounds, run.data), strict=True))

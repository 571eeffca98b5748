"""Reads back what `fedcount rehearse --json` writes."""

import dataclasses
from typing import Any

from fedcount._core import limits, provenance, records, run_totals
from fedcount._core import run as runs
from fedcount._core.errors import FedcountError, excerpt
from fedcount._core.payload import DIRECTIONS, Transfer
from fedcount._core.run import Run
from fedcount._core.run_spans import spans_of

_ROWS = records.list_of(records.of_type(dict))


def run_of(report: dict[str, Any]) -> Run:
    """Undoes `Run.to_dict`. Whether the rounds were steady is judged anew."""
    rounds = _count(report, "rounds")
    rehearsed = _count(report, "rehearsed_rounds", most=rounds)
    clients = _count(report, "clients")
    messages = [
        records.transfer_of(row | {"phase": 1}) for row in records.field(report, "messages", _ROWS)
    ]
    schedule = _schedule(records.field(report, "schedule", _ROWS), messages, rehearsed, clients)
    run = Run(
        spans_of((*span, schedule[span]) for span in sorted(schedule)),
        rounds=rounds,
        rehearsed_rounds=rehearsed,
        clients=clients,
        data=records.field(report, "data", records.of_type(bool)),
        complete=records.field(report, "complete", records.of_type(bool)),
        stopped=records.field(report, "stopped", records.of_type(bool)),
        warnings=records.warnings_in(report),
        planned_rounds=records.field(report, "planned_rounds", records.is_size, None),
        _provenance=provenance.stored_in(report),
    )
    _check_names(run)
    _check_totals(report, run)
    outdated = report.get("unsteady")
    warnings = [warning for warning in run.warnings if warning != outdated]
    if (unsteady := runs.unsteady_warning(run)) == outdated:
        return run
    return dataclasses.replace(run, warnings=(*warnings, *filter(None, [unsteady])))


def _count(row: dict[str, Any], key: str, least: int = 0, most: int = 1 << 64) -> int:
    count: int = records.field(row, key, lambda n: type(n) is int and least <= n <= most)
    return count


def _schedule(
    rows: list[dict[str, Any]], messages: list[Transfer], rehearsed: int, clients: int
) -> dict[tuple[int, int], dict[int, tuple[Transfer, ...]]]:
    """Returns each client's transfers, by the first and the last of the rounds that are alike."""
    schedule: dict[tuple[int, int], dict[int, tuple[Transfer, ...]]] = {}
    are_clients = records.list_of(lambda client: type(client) is int and 0 <= client < clients)
    for row in rows:
        first = _count(row, "first_round")
        last = _count(row, "last_round", first, rehearsed)
        transfers = tuple(
            dataclasses.replace(
                messages[_count(entry, "message", most=len(messages) - 1)],
                phase=_count(entry, "phase", least=1),
                wire_bytes=records.field(entry, "wire_bytes", records.is_size, None),
            )
            for entry in records.field(row, "transfers", _ROWS)
        )
        limits.TENSORS.check(sum(len(transfer.tensors) for transfer in transfers))
        by_client = schedule.setdefault((first, last), {})
        for client in records.field(row, "clients", are_clients):
            if client in by_client:
                raise FedcountError(f"the report has client {client} twice in round {first}")
            by_client[client] = transfers
    end = -1
    for first, last in sorted(schedule):
        if first <= end:
            raise FedcountError(f"the report's schedule has round {first} twice")
        end = last
    return schedule


def _check_names(run: Run) -> None:
    known = runs.provenance(run)
    for key, count in (("client_names", run.clients), ("round_names", run.rehearsed_rounds)):
        if len(getattr(known, key)) not in (0, count):
            raise FedcountError(f"the report has a bad {key!r}: it must have {count:,} or none")
    if any(scores.round > run.rounds for scores in known.scores):
        raise FedcountError("the report has a bad 'scores': one is past the end of the run")


def _check_totals(report: dict[str, Any], run: Run) -> None:
    """Catches a report that was edited, or lost rows in a merge."""
    total = run.total
    if runs.why_unsteady(run) and not report.get("unsteady"):
        # The release that wrote it took the rounds for steady.
        *before, last = runs.rehearsed_spans(run)
        total = run_totals.total_of([*before, last._replace(last=run.rounds)])
    stated = records.field(report, "total", records.of_type(dict))
    for direction in DIRECTIONS:
        figures = records.field(stated, direction, records.of_type(dict))
        for figure in ("tensors", "elements", "bytes"):
            found = getattr(getattr(total, direction), figure)
            if figures.get(figure, found) != found:
                raise FedcountError(
                    f"the report's total says {excerpt(figures[figure])} {figure} {direction}, but"
                    f" its messages add up to {found}; write it again instead of editing it"
                )

"""The table and the JSON of `fedcount check`."""

from pathlib import Path
from typing import Any

from fedcount._budgets.budget_file import Outcome
from fedcount._budgets.checks import Result
from fedcount._core import units
from fedcount._core.inventory import SCHEMA
from fedcount._report.table import Column, Table, numbers

CSV_HEADER = ("budget", "key", "unit", "figure", "exact", "limit", "headroom", "passed")


def passed(outcomes: list[Outcome]) -> bool:
    return all(result.passed for outcome in outcomes for result in outcome.results)


def tables(outcomes: list[Outcome]) -> list[Table]:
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
            key = result.key + ", packed" * result.packed
            table.rows.append([outcome.name, key, *result.written(), _headroom(result), verdict])
            if not result.passed:
                heading = f"{outcome.name}: {result.headline()}"
                columns = [Column("tensor"), Column("type", is_detail=True), *numbers("size")]
                failures.append(Table(heading, columns, result.culprits()))
    count = units.plural(len(table.rows), "limit")
    closing = f"{len(failures)} of {count} broken." if failures else f"{count} held."
    if any(
        result.key.endswith(("up", "down", "up)", "down)"))
        for o in outcomes
        for result in o.results
    ):
        closing += " Up and down are per client and round."
    return [table, *failures, Table("", notes=[closing])]


def _headroom(result: Result) -> str:
    if result.headroom is None:
        return "?"
    return "-" * (result.headroom < 0) + result.amount(abs(result.headroom))


def records(outcomes: list[Outcome]) -> list[list[object]]:
    return [
        [outcome.name, *_fields(result).values()]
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
                    _fields(result) | {"message": None if result.passed else result.message()}
                    for result in outcome.results
                ],
            }
            for outcome in outcomes
        ],
        "warnings": warnings,
    }


def _fields(result: Result) -> dict[str, Any]:
    return {field: getattr(result, field) for field in CSV_HEADER[1:]}

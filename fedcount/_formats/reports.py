"""The JSON reports that fedcount writes, as sources."""

import dataclasses
from collections.abc import Callable
from typing import Any, get_args

from fedcount._core import assumptions, records
from fedcount._core.errors import FedcountError, excerpt
from fedcount._core.inventory import SCHEMA, Inventory, Origin, with_origin
from fedcount._core.payload import Payload, Unsent
from fedcount._core.run import Run
from fedcount._core.sources import Source, of_value
from fedcount._formats import run_reports
from fedcount._formats.candidate import Candidate


def read(file: Candidate) -> Source:
    return of_value(from_dict(file.document), str(file.path))


def from_dict(report: dict[str, Any]) -> Inventory | Payload | Run:
    """Undoes `to_dict`. Keys that it doesn't know are left alone."""
    if report.get("schema") != SCHEMA:
        raise FedcountError(
            f"the report has schema {excerpt(report.get('schema'))}, and this fedcount"
            f" reads schema {SCHEMA}; a newer fedcount may read it"
        )
    kind = report.get("kind")
    if not isinstance(kind, str) or kind not in _KINDS:
        raise FedcountError(
            f"a report of kind {excerpt(kind)} is no source; write one with"
            " `fedcount count --json`, `fedcount payload --json` or `fedcount rehearse --json`"
        )
    return _KINDS[kind](report)


def _inventory(report: dict[str, Any]) -> Inventory:
    inventory = Inventory(records.tensors_in(report), warnings=records.warnings_in(report))
    records.check_totals(report, "total", inventory)
    origin = records.field(report, "origin", lambda v: v in (*get_args(Origin), None), None)
    is_module = records.field(report, "is_module", records.of_type(bool), False)
    return with_origin(inventory, origin, is_module)


def _payload(report: dict[str, Any]) -> Payload:
    rows = records.field(report, "transfers", records.list_of(records.of_type(dict)))
    transfers = tuple(map(records.transfer_of, rows))
    data = records.field(report, "data", records.of_type(bool), True)
    payload = Payload(transfers, warnings=records.warnings_in(report), data=data)
    if held := records.field(report, "held", records.of_type(dict, type(None)), None):
        payload = dataclasses.replace(payload, held=_held(held), _unsent=_unsent(held))
    records.check_totals(report, "down", payload.down)
    records.check_totals(report, "up", payload.up)
    return assumptions.stored_in(report, payload)


def _held(stored: dict[str, Any]) -> Inventory:
    held = Inventory(records.tensors_in(stored))
    records.check_totals(stored, "server", held.where(placement="server"))
    records.check_totals(stored, "client", held.where(placement="clients"))
    return held


def _unsent(held: dict[str, Any]) -> Unsent | None:
    stored = records.field(held, "never_sent", records.of_type(dict, type(None)), None)
    if stored is None:
        return None
    is_paths = records.list_of(records.of_type(str))
    return Unsent(*(tuple(records.field(stored, key, is_paths)) for key in Unsent._fields))


_KINDS: dict[str, Callable[[dict[str, Any]], Inventory | Payload | Run]] = {
    "inventory": _inventory,
    "payload": _payload,
    "run": run_reports.run_of,
}

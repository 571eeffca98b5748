"""Reads back the JSON that `count` and `payload` write."""

from collections.abc import Callable
from typing import Any

from fedcount._core import limits
from fedcount._core.errors import FedcountError, excerpt
from fedcount._core.inventory import SCHEMA, Inventory, totals
from fedcount._core.payload import DIRECTIONS, Payload, Transfer
from fedcount._core.tensor import PLACEMENTS, ROLES, Tensor

_Check = Callable[[Any], bool]


def _is_count(value: Any) -> bool:
    return value is None or (type(value) is int and 0 <= value < 1 << 256)


def _is(*kinds: type) -> _Check:
    return lambda value: isinstance(value, kinds)


def _list_of(check: _Check) -> _Check:
    return lambda value: isinstance(value, list) and all(map(check, value))


_TENSOR: dict[str, _Check] = {
    "path": _is(str),
    "shape": lambda value: value is None or _list_of(_is_count)(value),
    "dtype": _is(str),
    "bits": _is_count,
    "secure": _is(bool),
    "placement": lambda value: value in (*PLACEMENTS, None),
    "role": lambda value: value in ROLES,
    "trainable": _is(bool, type(None)),
    "device": _is(str, type(None)),
}
_TRANSFER: dict[str, _Check] = {
    "direction": lambda value: value in DIRECTIONS,
    "intrinsic": _is(str),
    "phase": lambda value: bool(value) and _is_count(value),
}


def from_dict(report: dict[str, Any]) -> Inventory | Payload:
    """Undoes `to_dict`. Keys that it doesn't know are left alone."""
    if report.get("schema") != SCHEMA:
        raise FedcountError(
            f"the report has schema {excerpt(report.get('schema'))}, and this fedcount"
            f" reads schema {SCHEMA}; a newer fedcount may read it"
        )
    kind = report.get("kind")
    if kind not in ("inventory", "payload"):
        raise FedcountError(
            f"a report of kind {excerpt(kind)} is no source; write one with"
            " `fedcount count --json` or `fedcount payload --json`"
        )
    warnings = tuple(_field(report, "warnings", _list_of(_is(str))))
    if kind == "inventory":
        inventory = Inventory(_tensors(report), warnings=warnings)
        _check_totals(report, "total", inventory)
        return inventory
    transfers = tuple(
        Transfer(**_fields(row, _TRANSFER), tensors=Inventory(_tensors(row)))
        for row in _field(report, "transfers", _list_of(_is(dict)))
    )
    payload = Payload(transfers, warnings=warnings)
    _check_totals(report, "down", payload.down)
    _check_totals(report, "up", payload.up)
    return payload


def _tensors(parent: dict[str, Any]) -> list[Tensor]:
    rows = _field(parent, "tensors", _list_of(_is(dict)))
    limits.TENSORS.check(len(rows))
    tensors = []
    for row in rows:
        fields = _fields(row, _TENSOR)
        if fields["shape"] is not None:
            fields["shape"] = tuple(fields["shape"])
        tensors.append(Tensor(**fields))
    return tensors


def _fields(row: dict[str, Any], checks: dict[str, _Check]) -> dict[str, Any]:
    return {key: _field(row, key, check) for key, check in checks.items()}


def _field(row: dict[str, Any], key: str, check: _Check) -> Any:
    if key not in row:
        raise FedcountError(f"the report lacks the key {key!r}")
    if not check(row[key]):
        raise FedcountError(f"the report has a bad {key!r}: {excerpt(row[key])}")
    return row[key]


def _check_totals(report: dict[str, Any], key: str, inventory: Inventory) -> None:
    stated, found = _field(report, key, _is(dict)), totals(inventory)
    for figure in ("tensors", "elements", "bytes"):
        if stated.get(figure) != found[figure]:
            raise FedcountError(
                f"the report's {key!r} says {excerpt(stated.get(figure))} {figure}, but its"
                f" rows add up to {found[figure]}; write it again instead of editing it"
            )

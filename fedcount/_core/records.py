"""Reads back the parts that all stored reports share.

A report is a record. Its sizes are taken as it states them, since a later release may know more
dtypes, and only the keys that the first release needed are required.
"""

from collections.abc import Callable
from typing import Any

from fedcount._core import limits
from fedcount._core.errors import FedcountError, excerpt
from fedcount._core.inventory import Inventory, totals
from fedcount._core.payload import DIRECTIONS, Transfer
from fedcount._core.tensor import PLACEMENTS, ROLES, Assumed, Shape, Tensor, with_recorded_size

Check = Callable[[Any], bool]
_REQUIRED: Any = object()


def is_size(value: Any) -> bool:
    return value is None or (type(value) is int and 0 <= value < 1 << 300)


def is_width(value: Any) -> bool:
    return is_size(value) or (type(value) is float and 0 <= value < 1 << 64)


def of_type(*kinds: type) -> Check:
    return lambda value: isinstance(value, kinds)


def list_of(check: Check) -> Check:
    return lambda value: isinstance(value, list) and all(map(check, value))


# The keys of a tensor that may be absent, and then have the default of `Tensor`.
_DETAILS: dict[str, Check] = {
    "secure": of_type(bool),
    "placement": lambda value: value in (*PLACEMENTS, None),
    "role": lambda value: value in ROLES,
    "trainable": of_type(bool, type(None)),
    "device": of_type(str, type(None)),
    "label": of_type(str, type(None)),
}


def field(row: dict[str, Any], key: str, check: Check, default: Any = _REQUIRED) -> Any:
    if key not in row:
        if default is _REQUIRED:
            raise FedcountError(f"the report lacks the key {key!r}")
        return default
    if not check(row[key]):
        raise FedcountError(f"the report has a bad {key!r}: {excerpt(row[key])}")
    return row[key]


def shape_in(row: dict[str, Any], key: str) -> Shape:
    shape = field(row, key, lambda value: value is None or list_of(is_size)(value))
    return None if shape is None else tuple(shape)


def warnings_in(report: dict[str, Any]) -> tuple[str, ...]:
    return tuple(field(report, "warnings", list_of(of_type(str)), ()))


def tensors_in(parent: dict[str, Any]) -> list[Tensor]:
    rows = field(parent, "tensors", list_of(of_type(dict)))
    limits.TENSORS.check(len(rows))
    return list(map(_tensor, rows))


def transfer_of(row: dict[str, Any]) -> Transfer:
    return Transfer(
        field(row, "direction", lambda value: value in DIRECTIONS),
        field(row, "intrinsic", of_type(str)),
        field(row, "phase", lambda value: bool(value) and is_size(value)),
        Inventory(tensors_in(row)),
        wire_bytes=field(row, "wire_bytes", is_size, None),
    )


def check_totals(report: dict[str, Any], key: str, inventory: Inventory) -> None:
    """Raises if a report's totals differ from its rows, as after an edit or a bad merge."""
    stated, found = field(report, key, of_type(dict), {}), totals(inventory)
    for figure in ("tensors", "elements", "bytes"):
        if stated.get(figure, found[figure]) != found[figure]:
            raise FedcountError(
                f"the report's {key!r} says {excerpt(stated.get(figure))} {figure}, but its"
                f" rows add up to {found[figure]}; write it again instead of editing it"
            )


def _tensor(row: dict[str, Any]) -> Tensor:
    tensor = Tensor(
        field(row, "path", of_type(str)),
        shape_in(row, "shape"),
        field(row, "dtype", of_type(str)),
        assumed=_assumed(field(row, "assumed", of_type(dict))) if "assumed" in row else None,
        **{key: field(row, key, check) for key, check in _DETAILS.items() if key in row},
    )
    size = field(row, "bytes", is_size, tensor.bytes)
    if row.get("elements", tensor.elements) != tensor.elements:
        raise FedcountError(
            f"the report's size of {excerpt(tensor.path)} doesn't fit its shape; write the report"
            " again instead of editing it"
        )
    return with_recorded_size(tensor, size, field(row, "bits", is_width, tensor.bits))


def _assumed(row: dict[str, Any]) -> Assumed:
    return Assumed(
        shape_in(row, "declared_shape"),
        field(row, "declared_dtype", of_type(str)),
        field(row, "string_bytes", is_size),
        field(row, "bits", is_width),
    )

"""Checks the values of `include`, `exclude`, `assume` and `bits`, in Python and as typed."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from fedcount._core import dtypes
from fedcount._core.errors import (
    FedcountError,
    WrongKindError,
    check_all,
    excerpt,
    suggestion,
    type_name,
)
from fedcount._core.tensor import as_count, as_width

Globs = str | Iterable[str]
Assume = Mapping[str, int | str | Sequence[int | str]]
Bits = Mapping[str, float]

_WHOLE_NUMBER = re.compile(r"[0-9]{1,30}|[0-9]{1,3}(?:_[0-9]{3}){1,9}")
_DECIMAL = re.compile(r"[0-9]{1,9}(?:\.[0-9]{0,30})?|\.[0-9]{1,30}")
_NARROWEST, _WIDEST = 1e-9, 10**9
_DTYPES = [name for name, bits in dtypes.BITS.items() if bits]


class Filling(NamedTuple):
    """What one glob of `assume` gives: sizes, a dtype, or both."""

    sizes: tuple[int, ...]
    dtype: str | None


def checked_globs(name: str, globs: Globs | None) -> tuple[str, ...]:
    return check_all(name, [globs] if isinstance(globs, str) else globs or (), str)


def checked_assume(assume: object) -> dict[str, Filling]:
    by_glob = _by_glob(assume, "assume must map globs to sizes, as {'update/*': 100} does")
    return {glob: _filling(glob, value) for glob, value in by_glob.items()}


def checked_bits(bits: object) -> dict[str, float]:
    by_glob = _by_glob(bits, "bits must map globs to widths, as {'update/*': 1.58} does")
    widths = {glob: as_width(f"the bits of {glob!r}", value) for glob, value in by_glob.items()}
    for glob, width in widths.items():
        if not width:
            raise FedcountError(
                f"the bits of {glob!r} must be more than 0; to leave tensors out, exclude them"
            )
        if not _NARROWEST <= width <= _WIDEST:
            raise FedcountError(f"the bits of {glob!r} must be from 0.000000001 to {_WIDEST:,}")
    return widths


def _by_glob(value: object, rule: str) -> Mapping[str, Any]:
    if value is None:
        return {}
    if not isinstance(value, Mapping) or not all(isinstance(glob, str) for glob in value):
        raise WrongKindError(f"{rule}, not be {type_name(value)}")
    return value


def _filling(glob: str, value: Any) -> Filling:
    items = list(value) if isinstance(value, list | tuple) else [value]
    dtype = _dtype(glob, items.pop()) if items and _names_a_dtype(items[-1]) else None
    if not (items or dtype):
        raise FedcountError(f"nothing is assumed for {glob!r}; give a size or a dtype")
    return Filling(tuple(as_count(f"the size assumed for {glob!r}", n) for n in items), dtype)


def _names_a_dtype(item: object) -> bool:
    return item[:1].isalpha() if isinstance(item, str) else dtypes.name_of(item) in _DTYPES


def _dtype(glob: str, item: object) -> str:
    name = dtypes.name_of(item)
    if name not in _DTYPES:
        raise FedcountError(
            f"{excerpt(name)}, which is assumed for {glob!r}, is neither a size nor a dtype such"
            f" as float32{suggestion(name, _DTYPES)}"
        )
    return name


def parse_assume(options: Iterable[str]) -> Assume:
    """Reads each `GLOB=N`, `GLOB=N,M`, `GLOB=DTYPE` or `GLOB=N,DTYPE`, as `assume=` takes them."""
    sizes: dict[str, tuple[int, ...]] = {}
    named: dict[str, str] = {}
    for option in options:
        glob, text = _split(option, _is_filling, "GLOB=N", "'update/*=100' or 'update/*=float32'")
        items = [item.strip() for item in text.split(",")]
        given = _filling(glob, [int(item) if item[0].isdigit() else item for item in items])
        if given.sizes and sizes.setdefault(glob, given.sizes) != given.sizes:
            raise FedcountError(f"the glob {glob!r} is given two different sizes")
        if given.dtype and named.setdefault(glob, given.dtype) != given.dtype:
            raise FedcountError(f"the glob {glob!r} is given two different dtypes")
    return {**sizes, **{glob: (*sizes.get(glob, ()), dtype) for glob, dtype in named.items()}}


def _is_filling(text: str) -> bool:
    *sizes, last = (item.strip() for item in text.split(","))
    ends_well = last[:1].isalpha() or _WHOLE_NUMBER.fullmatch(last)
    return bool(ends_well) and all(map(_WHOLE_NUMBER.fullmatch, sizes))


def parse_bits(options: Iterable[str]) -> Bits:
    """Reads each `GLOB=WIDTH`, as `bits=` takes them."""
    widths: dict[str, float] = {}
    for option in options:
        glob, text = _split(option, _DECIMAL.fullmatch, "GLOB=WIDTH", "'update/*=1.58'")
        if widths.setdefault(glob, float(text)) != float(text):
            raise FedcountError(f"the glob {glob!r} is given two different widths")
    return checked_bits(widths)


def _split(
    option: str, is_value: Callable[[str], object], form: str, example: str
) -> tuple[str, str]:
    glob, _, value = option.rpartition("=")
    if not glob or not is_value(value.strip()):
        raise FedcountError(f"expected {form}, such as {example}, not {excerpt(option)}")
    return glob, value.strip()

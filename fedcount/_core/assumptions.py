"""Gives a tensor the sizes, dtype or width that the user assumes, and puts that into words."""

import dataclasses
import re
import shlex
from collections.abc import Callable, Iterable
from typing import Any

from fedcount._core import dtypes, limits, records, units, widths
from fedcount._core.errors import FedcountError, some
from fedcount._core.iterables import grouped
from fedcount._core.payload import (
    DIRECTIONS,
    Assumption,
    Direction,
    Location,
    Payload,
    everything_in,
    with_tensors,
)
from fedcount._core.tensor import (
    Assumed,
    Shape,
    Tensor,
    changed,
    shape_text,
    with_recorded_size,
)

# The warnings that `restate` writes anew.
_RESTATED = re.compile(
    r"the size of .* is unknown, so the totals are lower bounds.*|the figures assume that .*",
    re.DOTALL,
)
_HINTS_SHOWN = 8


def _so_far(tensor: Tensor) -> Assumed:
    return tensor.assumed or Assumed(tensor.shape, tensor.dtype)


def takes_sizes(tensor: Tensor, sizes: tuple[int, ...]) -> bool:
    """Whether its source left a dimension unknown, or it is a string and `sizes` is its bytes."""
    declared = _so_far(tensor).declared_shape
    return declared is None or None in declared or (_is_open_string(tensor) and len(sizes) == 1)


def takes_dtype(tensor: Tensor) -> bool:
    """Whether its source left the dtype unknown."""
    return widths.is_unknown_dtype(_so_far(tensor).declared_dtype)


def takes_bits(tensor: Tensor) -> bool:
    """Whether its elements can have a width, as a string's can't."""
    return tensor.dtype != "str"


def _is_open_string(tensor: Tensor) -> bool:
    is_assumed = _so_far(tensor).string_bytes is not None
    return tensor.dtype == "str" and (tensor.bytes is None or is_assumed)


def with_sizes(tensor: Tensor, sizes: tuple[int, ...]) -> Tensor:
    """Fills the unknown dimensions. One size more gives the bytes of each string."""
    assumed = _so_far(tensor)
    declared, string_bytes = assumed.declared_shape, None
    if tensor.dtype == "str" and declared is not None and len(sizes) == declared.count(None) + 1:
        sizes, string_bytes = sizes[:-1], sizes[-1]
    sized = dataclasses.replace(
        tensor,
        shape=_filled(tensor.path, declared, sizes),
        assumed=assumed._replace(string_bytes=string_bytes),
    )
    if string_bytes is None:
        return sized
    size = (sized.elements or 0) * string_bytes
    if size.bit_length() > limits.ELEMENT_BITS.most:  # A string's bytes are like a last dimension.
        raise limits.ELEMENT_BITS.error()
    return with_recorded_size(sized, size, None)


def with_dtype(tensor: Tensor, dtype: str) -> Tensor:
    """Gives `tensor` the dtype. A width that is a secure sum's, or the user's, stays."""
    keeps_width = tensor.secure or widths.has_declared_width(tensor)
    bits = tensor.bits if keeps_width else None
    return dataclasses.replace(tensor, dtype=dtype, bits=bits, assumed=_so_far(tensor))


def with_bits(tensor: Tensor, bits: float) -> Tensor:
    """Gives `tensor` the width at which it is really sent."""
    marked = changed(tensor, assumed=_so_far(tensor)._replace(bits=bits))
    return widths.with_declared_width(marked, bits)


def _filled(path: str, shape: Shape, sizes: tuple[int, ...]) -> tuple[int, ...]:
    if shape is None:
        if len(sizes) == 1:
            raise FedcountError(
                f"{path} has an unknown number of dimensions, so one size doesn't say how large"
                f" it is; assume its whole shape, such as {sizes[0]},1"
            )
        return sizes
    if shape.count(None) != len(sizes):
        raise FedcountError(
            f"{path} has the shape {shape_text(shape)}, so it takes one size for each ?, which is"
            f" {shape.count(None)} and not {len(sizes)}"
        )
    remaining = iter(sizes)
    return tuple(next(remaining) if size is None else size for size in shape)


def hint(tensors: Iterable[Tensor], prefix: str = "", brief: bool = False) -> str:
    """Returns "; to settle it, pass --assume 'PATH=N' ...", or "" if `assume` can't help.

    Args:
      tensors: Any tensors. Those whose size is known are passed over.
      prefix: What goes before each path, such as "held:".
      brief: Gives only the first tensor's flag.
    """
    unknown = {prefix + t.path: t for t in tensors if t.bytes is None}
    open_dtypes = [t.dtype for t in unknown.values() if widths.is_unknown_dtype(t.dtype)]
    # A dtype applies only where one is in doubt, so "*" is safe. Each dimension may differ.
    share_a_dtype = len(open_dtypes) > 1 and len(set(open_dtypes)) == 1
    blanks = {f"{prefix}*": "DTYPE"} if share_a_dtype else {}
    for path, tensor in unknown.items():
        if needed := _blanks(tensor, with_dtype=not share_a_dtype):
            blanks[path] = needed
    if not blanks:
        return ""
    shown = list(blanks.items())[: 1 if brief else _HINTS_SHOWN]
    flags = " ".join(f"--assume {_quoted(f'{path}={needed}')}" for path, needed in shown)
    advice = f"; to settle it, pass {flags}{' and so on' if len(blanks) > len(shown) else ''}"
    if len(set(open_dtypes)) == 1:
        advice += _candidates(open_dtypes[0])
    if brief:
        return advice
    path, needed = shown[0]
    value = f"({needed})" if "," in needed else needed
    others = ", ..." if len(blanks) > 1 else ""
    return f"{advice} (in Python, assume={{{path!r}: {value}{others}}}; a budget has that key too)"


def _candidates(dtype: str) -> str:
    """Returns ", where DTYPE is float32 or float64" for "float32+", or "" if it may be any."""
    narrowest = widths.narrowest_dtype(dtype)
    if narrowest is None:
        return ""
    return f", where DTYPE is {narrowest} or {'float64' if narrowest == 'float32' else 'wider'}"


def _quoted(option: str) -> str:
    """Quotes for a shell even where nothing needs it yet, as a path is often made into a glob."""
    quoted = shlex.quote(option)
    return quoted if quoted != option else f"'{option}'"


def _blanks(tensor: Tensor, with_dtype: bool) -> str:
    """Returns what `assume` needs for `tensor`, such as "N", "N,N", "BYTES" or "N,DTYPE"."""
    declared = _so_far(tensor).declared_shape
    if tensor.dtype == "str":
        return "" if declared is None else ",".join(["N"] * declared.count(None) + ["BYTES"])
    if not (dtypes.BITS.get(tensor.dtype) or widths.is_unknown_dtype(tensor.dtype)):
        return ""
    needed = ["ROWS", "COLUMNS"] if tensor.shape is None else ["N"] * tensor.shape.count(None)
    if with_dtype and widths.is_unknown_dtype(tensor.dtype):
        needed.append("DTYPE")
    return ",".join(needed)


def unknown_sizes(tensors: Iterable[Tensor]) -> list[str]:
    """Returns the warning that names the unknown sizes and their `assume`, if there are any."""
    unknown = {tensor.path: tensor for tensor in tensors if tensor.bytes is None}
    if not unknown:
        return []
    return [
        f"the size of {some(list(unknown))} is unknown, so the totals are lower bounds"
        + hint(unknown.values())
    ]


def made_in(messages: Iterable[tuple[Location, Iterable[Tensor]]]) -> tuple[Assumption, ...]:
    """Returns each different assumption that the messages' tensors carry."""
    return tuple(
        dict.fromkeys(
            Assumption(
                direction,
                tensor.path,
                assumed.declared_shape,
                tensor.shape,
                None if tensor.dtype == assumed.declared_dtype else tensor.dtype,
                assumed.string_bytes,
                assumed.bits,
            )
            for direction, tensors in messages
            for tensor in tensors
            if (assumed := tensor.assumed) is not None
        )
    )


def in_words(assumed: Iterable[Assumption]) -> str:
    """Lists assumptions, as "update has the shape [20,50], sign goes up at 1 bit an element"."""
    return some(
        [
            f"{'each of ' if len(paths) > 1 else ''}{some(paths, 2)} {claim}"
            for claim, paths in paths_by_claim(assumed, _claim).items()
        ]
    )


def paths_by_claim(
    assumed: Iterable[Assumption], claim: Callable[[Assumption], str]
) -> dict[str, list[str]]:
    """Returns the paths of which the same is assumed, by the words that `claim` has for that."""
    groups = grouped(assumed, claim)
    return {
        words: list(dict.fromkeys(one.path for one in group)) for words, group in groups.items()
    }


def _claim(one: Assumption) -> str:
    claims = []
    if one.shape != one.declared:
        claims.append(f"has the shape {shape_text(one.shape)}")
    if one.dtype is not None:
        claims.append(f"is {one.dtype}")
    if one.string_bytes is not None:
        each = " in each string" if one.shape else ""
        claims.append(f"has {units.plural(one.string_bytes, 'byte')}{each}")
    if one.bits is not None:
        verb = "is sent" if one.direction == "held" else f"goes {one.direction}"
        claims.append(f"{verb} at {units.width(one.bits)} an element")
    return " and ".join(claims)


def restate(
    warnings: Iterable[str], messages: Iterable[tuple[Location, Iterable[Tensor]]]
) -> tuple[str, ...]:
    """Returns `warnings`, with those about unknown and assumed sizes written for `messages`."""
    messages = list(messages)
    restated = [warning for warning in warnings if not _RESTATED.fullmatch(warning)]
    restated += unknown_sizes(t for side, tensors in messages if side != "held" for t in tensors)
    if assumed := made_in(messages):
        restated.append(f"the figures assume that {in_words(assumed)}")
    return tuple(restated)


def restated(payload: Payload) -> Payload:
    """Returns `payload` with `assumed` and `warnings` that fit the tensors that it has now."""
    messages = everything_in(payload)
    return dataclasses.replace(
        payload, warnings=restate(payload.warnings, messages), assumed=made_in(messages)
    )


def stored_in(report: dict[str, Any], payload: Payload) -> Payload:
    """Gives `payload` the assumptions of its stored `report`.

    A report before 0.4.0 has them only in its list `assumed`, and not on its tensors.
    """
    declared: dict[tuple[str, str], Shape] = {}
    for row in records.field(report, "assumed", records.list_of(records.of_type(dict)), []):
        direction = records.field(row, "direction", lambda value: value in (*DIRECTIONS, "held"))
        path = records.field(row, "path", records.of_type(str))
        declared[direction, path] = records.shape_in(row, "declared")
    if not declared:
        return payload

    def marked(direction: Direction, tensor: Tensor) -> Tensor:
        if tensor.assumed or (direction, tensor.path) not in declared:
            return tensor
        return changed(tensor, assumed=Assumed(declared[direction, tensor.path], tensor.dtype))

    payload = with_tensors(payload, marked)
    return dataclasses.replace(payload, assumed=made_in(everything_in(payload)))

"""Gives a round's unknown dimensions the sizes that the user assumes."""

import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fedcount._core import paths, records
from fedcount._core.errors import FedcountError, WrongKindError, excerpt, some, type_name
from fedcount._core.payload import DIRECTIONS, Assumption, Direction, Payload, with_tensors
from fedcount._core.tensor import Shape, Tensor, as_count, shape_text

Assume = Mapping[str, int | Sequence[int]]

_is_shape = records.list_of(records.is_size)
_OPTION = re.compile(r"(.+)=\s*([0-9]{1,30}(?:\s*,\s*[0-9]{1,30})*)\s*", re.DOTALL)
_OUTDATED = re.compile(
    r"the size of .* is unknown, so the totals are lower bounds|the figures assume that .*",
    re.DOTALL,
)


def unknown_sizes(tensors: Iterable[Tensor]) -> list[str]:
    """Returns the warning about unknown sizes, which `assuming` keeps up to date."""
    unknown = [tensor.path for tensor in tensors if tensor.bytes is None]
    if not unknown:
        return []
    return [f"the size of {some(unknown)} is unknown, so the totals are lower bounds"]


def parse(options: Iterable[str]) -> Assume:
    """Reads each `GLOB=N`, or `GLOB=N,M` for two unknown dimensions."""
    assume: dict[str, int | tuple[int, ...]] = {}
    for option in options:
        if not (match := _OPTION.fullmatch(option)):
            raise FedcountError(f"expected GLOB=N, such as 'update/*=100', not {excerpt(option)}")
        numbers = tuple(map(int, match[2].split(",")))
        sizes = numbers if len(numbers) > 1 else numbers[0]
        if assume.setdefault(match[1], sizes) != sizes:
            raise FedcountError(f"the glob {match[1]!r} is given two different sizes")
    return assume


def stored_in(report: dict[str, Any], payload: Payload) -> Payload:
    """Gives `payload` the assumptions that its stored `report` lists."""
    assumed = []
    for row in records.field(report, "assumed", records.list_of(records.of_type(dict)), []):
        declared = records.field(row, "declared", lambda v: v is None or _is_shape(v))
        assumed.append(
            Assumption(
                records.field(row, "direction", lambda value: value in DIRECTIONS),
                records.field(row, "path", records.of_type(str)),
                None if declared is None else tuple(declared),
                tuple(records.field(row, "shape", _is_shape)),
            )
        )
    return dataclasses.replace(payload, assumed=tuple(assumed))


def checked(assume: object) -> dict[str, tuple[int, ...]]:
    if not isinstance(assume, Mapping) or not all(isinstance(glob, str) for glob in assume):
        raise WrongKindError(
            f"assume must map globs to sizes, as {{'update/*': 100}} does,"
            f" not be {type_name(assume)}"
        )
    return {
        glob: tuple(
            as_count(f"the size assumed for {glob!r}", size)
            for size in (sizes if isinstance(sizes, list | tuple) else [sizes])
        )
        for glob, sizes in assume.items()
    }


def assuming(payload: Payload, assume: Assume | None) -> Payload:
    """Fills the unknown dimensions of the tensors whose paths match each glob.

    A size that was assumed before can be assumed anew.

    Raises:
      FedcountError: If a glob has no unknown dimension to fill, if it gives a tensor too few
        or too many sizes, or if two globs disagree about a tensor.
    """
    wanted = {} if assume is None else checked(assume)
    if not wanted:
        return payload
    made = {(one.direction, one.path): one for one in payload.assumed}
    declared = {
        key: made[key].declared if key in made else tensor.shape
        for direction in DIRECTIONS
        for tensor in getattr(payload, direction)
        if (key := (direction, tensor.path)) in made or tensor.elements is None
    }
    globs: dict[tuple[Direction, str], str] = {}
    for glob, sizes in wanted.items():
        matches = paths.matcher([glob])
        found = [key for key in declared if matches(key[1])]
        if not found:
            raise _nothing_to_fill(glob, [path for _, path in declared])
        for key in found:
            other = globs.setdefault(key, glob)
            if wanted[other] != sizes:
                raise FedcountError(
                    f"the globs {other!r} and {glob!r} assume different sizes for {key[1]}"
                )
            made[key] = Assumption(*key, declared[key], _filled(key[1], declared[key], sizes))

    def resized(direction: Direction, tensor: Tensor) -> Tensor:
        key = (direction, tensor.path)
        return dataclasses.replace(tensor, shape=made[key].shape) if key in globs else tensor

    assumed = tuple(made[key] for key in declared if key in made)
    return restated(dataclasses.replace(with_tensors(payload, resized), assumed=assumed))


def restated(payload: Payload) -> Payload:
    """Makes the warnings say which of the tensors that are left are unknown, and which assumed."""
    tensors = {(way, tensor.path): tensor for way in DIRECTIONS for tensor in getattr(payload, way)}
    assumed = tuple(one for one in payload.assumed if (one.direction, one.path) in tensors)
    warnings = [warning for warning in payload.warnings if not _OUTDATED.fullmatch(warning)]
    warnings += unknown_sizes(tensors.values())
    if assumed:
        warnings.append(f"the figures assume that {some([_in_words(one) for one in assumed])}")
    return dataclasses.replace(payload, warnings=tuple(warnings), assumed=assumed)


def _in_words(assumption: Assumption) -> str:
    return f"{assumption.path} has the shape {shape_text(assumption.shape)}"


def _nothing_to_fill(glob: str, unknown: list[str]) -> FedcountError:
    advice = f"these have one: {some(unknown)}" if unknown else "this round has none"
    return FedcountError(f"the glob {glob!r} matches no tensor with an unknown dimension; {advice}")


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

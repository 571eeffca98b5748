"""Finds each tensor's counterpart in another inventory, where positions may have shifted.

One added layer renumbers all that follow: `update/4` becomes `update/6`, and `dense_1/kernel`
becomes `dense_2/kernel`. So tensors whose paths differ only in their numbers form a family, and
within a family they are paired by order and type. A name is never paired with another name.
"""

import collections
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from fedcount._core.tensor import Tensor

Pair = tuple[Tensor, Tensor]

_NUMBER = re.compile(r"[_#]?([0-9]+)")
# The steps that the exact methods may take in all, which is under a second.
_MOST_STEPS = 600_000
_MOST_STEPS_TO_WEIGH = _MOST_STEPS // 2
_COMPARED_IN_A_STEP = 10
_MOST_TRIED = 8
# Leaves room below one byte's worth for the names, which only break ties.
_WORTH_OF_A_BYTE = 1 << 20


class _Stretch(NamedTuple):
    """Tensors in a row that have the same forms on both sides."""

    old_start: int
    new_start: int
    length: int


_Trail = tuple[_Stretch, "_Trail"] | None


class _WorkLimit:
    """The steps that the exact methods have left."""

    def __init__(self) -> None:
        self._left = _MOST_STEPS

    def spend(self, steps: int) -> bool:
        """Takes `steps` if they can be spared, and returns whether it did."""
        if steps > min(self._left, _MOST_STEPS_TO_WEIGH):
            return False
        self._left -= steps
        return True


def pairs(before: Iterable[Tensor], after: Iterable[Tensor]) -> list[Pair]:
    """Returns (before, after) for each tensor that is on both sides."""
    families: dict[str, tuple[list[Tensor], list[Tensor]]] = {}
    for side, tensors in enumerate((before, after)):
        for tensor in tensors:
            families.setdefault(_NUMBER.sub("", tensor.path), ([], []))[side].append(tensor)
    allowance = _WorkLimit()
    found = [pair for old, new in families.values() for pair in _in_family(old, new, allowance)]
    taken = {a.path for a, _ in found}, {b.path for _, b in found}
    old, new = (
        [t for family in families.values() for t in family[side] if t.path not in taken[side]]
        for side in (0, 1)
    )
    return [*found, *_nested(old, new)]


def form_of(tensor: Tensor) -> tuple[object, ...]:
    """Returns the fields in which two tensors must agree to count as unchanged."""
    return tensor.shape, tensor.dtype, tensor.bits, tensor.secure, tensor.placement, tensor.role


def _in_family(old: list[Tensor], new: list[Tensor], allowance: _WorkLimit) -> list[Pair]:
    """Pairs tensors by path, unless a shift of their positions explains more."""
    by_path = _by_path(old, new)
    in_place = [(a, b) for a, b in by_path if a.shape == b.shape and _labels_agree(a, b)]
    if len(in_place) == len(old) == len(new):
        return by_path
    if sum(form_of(a) == form_of(b) for a, b in in_place) == min(len(old), len(new)):
        return by_path
    aligned, old, new = _common_ends(sorted(old, key=_position), sorted(new, key=_position))
    aligned += _in_order(old, new, allowance)
    has_shifted = any(a.path != b.path and a.shape == b.shape for a, b in aligned)
    return aligned if has_shifted and _total(aligned) > _total(by_path) else by_path


def _in_order(old: list[Tensor], new: list[Tensor], allowance: _WorkLimit) -> Iterator[Pair]:
    """Yields the best pairs that keep both orders.

    Where scoring every pair is too much work, it pairs equal stretches first, and scores the gaps.
    """
    if allowance.spend(len(old) * len(new)):
        yield from _best_in_order(old, new)
        return
    i = j = 0
    for stretch in [*_longest_common(old, new, allowance), _Stretch(len(old), len(new), 0)]:
        gaps = old[i : stretch.old_start], new[j : stretch.new_start]
        can_weigh = allowance.spend(len(gaps[0]) * len(gaps[1]))
        yield from _best_in_order(*gaps) if can_weigh else _by_form(*gaps)
        i, j = stretch.old_start + stretch.length, stretch.new_start + stretch.length
        yield from zip(old[stretch.old_start : i], new[stretch.new_start : j], strict=True)


def _by_path(old: Sequence[Tensor], new: Sequence[Tensor]) -> list[Pair]:
    paths = {tensor.path: tensor for tensor in new}
    return [(tensor, paths[tensor.path]) for tensor in old if tensor.path in paths]


def _position(tensor: Tensor) -> list[list[tuple[int, str]]]:
    """Returns a key that sorts paths by their numbers, so that 2 comes before 10."""
    return [
        [(len(digits), digits) for digits in _NUMBER.findall(part)]
        for part in tensor.path.split("/")
    ]


def _labels_agree(a: Tensor, b: Tensor) -> bool:
    return a.label == b.label or a.label is None or b.label is None


def _common_ends(
    old: list[Tensor], new: list[Tensor]
) -> tuple[list[Pair], list[Tensor], list[Tensor]]:
    """Returns the pairs that both sides start and end with, and what lies between on each."""

    def alike(first: Iterable[Tensor], second: Iterable[Tensor]) -> Iterator[Pair]:
        for a, b in zip(first, second, strict=False):
            if form_of(a) != form_of(b) or not _labels_agree(a, b):
                return
            yield a, b

    start = list(alike(old, new))
    old, new = old[len(start) :], new[len(start) :]
    end = list(alike(reversed(old), reversed(new)))
    return start + end, old[: len(old) - len(end)], new[: len(new) - len(end)]


def _match_score(a: Tensor, b: Tensor) -> int:
    """Returns a score that grows with the bytes that a pair explains; 0 for unrelated tensors."""
    if a.shape == b.shape:
        likeness = 4 if form_of(a) == form_of(b) else 3
    elif a.path == b.path or _may_be_resized(a, b):
        likeness = 1
    else:
        return 0
    names = (a.path == b.path) + 2 * (a.label is not None and a.label == b.label)
    return likeness * (min(a.bytes or 0, b.bytes or 0) + 1) * _WORTH_OF_A_BYTE + names


def _may_be_resized(a: Tensor, b: Tensor) -> bool:
    if a.shape is None or b.shape is None or len(a.shape) != len(b.shape):
        return False
    return len(a.shape) == 1 or any(m == n for m, n in zip(a.shape, b.shape, strict=True))


def _total(found: Iterable[Pair]) -> int:
    return sum(_match_score(a, b) for a, b in found)


def _best_in_order(old: Sequence[Tensor], new: Sequence[Tensor]) -> Iterator[Pair]:
    """Finds the pairs of the highest score that keep both orders, by dynamic programming."""
    best = [[0] * (len(new) + 1)]
    for a in old:
        above, row = best[-1], [0]
        for j, b in enumerate(new):
            row.append(max(row[j], above[j + 1], above[j] + _match_score(a, b)))
        best.append(row)
    i, j = len(old), len(new)
    while i and j:
        if best[i][j] == best[i - 1][j]:
            i -= 1
        elif best[i][j] == best[i][j - 1]:
            j -= 1
        else:
            i, j = i - 1, j - 1
            yield old[i], new[j]


def _longest_common(old: list[Tensor], new: list[Tensor], allowance: _WorkLimit) -> list[_Stretch]:
    """Returns the equal stretches by Myers's diff, or none if that takes too many steps."""
    numbers = collections.defaultdict[object, int](itertools.count().__next__)
    left, right = ([numbers[form_of(tensor)] for tensor in side] for side in (old, new))
    # By diagonal, i - j: the furthest i that this many edits reach, and the stretches on the way.
    furthest: dict[int, tuple[int, _Trail]] = {1: (0, None)}
    for edits in range(len(left) + len(right) + 1):
        for diagonal in range(-edits, edits + 1, 2):
            below, above = (furthest.get(diagonal + step, (-2, None)) for step in (-1, 1))
            start, trail = above if above[0] > below[0] else (below[0] + 1, below[1])
            i, end = start, min(len(left), len(right) + diagonal)
            while i < end and left[i] == right[i - diagonal]:
                i += 1
            if i > start:
                trail = _Stretch(start, start - diagonal, i - start), trail
            furthest[diagonal] = i, trail
            if i >= len(left) and i - diagonal >= len(right):
                stretches = []
                while trail:
                    stretch, trail = trail
                    stretches.append(stretch)
                return stretches[::-1]
            if not allowance.spend(1 + (i - start) // _COMPARED_IN_A_STEP):
                return []
    return []


def _nested(old: Sequence[Tensor], new: Sequence[Tensor]) -> Iterator[Pair]:
    """Pairs `update/6` with `update/0/6/values`: an aggregator may wrap what it leaves as it is."""

    def key(tensor: Tensor) -> object:
        return tensor.path.partition("/")[0], form_of(tensor)

    waiting = collections.defaultdict[object, collections.deque[Tensor]](collections.deque)
    for b in new:
        waiting[key(b)].append(b)
    for a in old:
        same = waiting[key(a)]
        for at, b in enumerate(itertools.islice(same, _MOST_TRIED)):
            shorter, longer = sorted((a.path.split("/"), b.path.split("/")), key=len)
            remaining = iter(longer)
            if all(part in remaining for part in shorter):
                del same[at]
                yield a, b
                break


def _by_form(old: Sequence[Tensor], new: Sequence[Tensor]) -> Iterator[Pair]:
    """Pairs tensors of equal form in linear time. It may mistake one for another of its size."""
    waiting = collections.defaultdict[object, collections.deque[Tensor]](collections.deque)
    for b in new:
        waiting[form_of(b)].append(b)
    for a in old:
        if same := waiting[form_of(a)]:
            yield a, same.popleft()

"""From a jaxpr to its `Payload`."""

import collections
import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from fedcount._core import units
from fedcount._core.assumptions import unknown_sizes
from fedcount._core.errors import some
from fedcount._core.inventory import Inventory, part_of
from fedcount._core.iterables import grouped, reach
from fedcount._core.payload import DIRECTIONS, Payload, Transfer, unique_each_way
from fedcount._core.shapes import shape_of
from fedcount._core.tensor import Tensor, with_a_byte_each
from fedcount._frameworks.jax import arrays
from fedcount._frameworks.jax.drjax.flow import Flow, unwrap
from fedcount._frameworks.jax.drjax.held import held_by
from fedcount._frameworks.jax.drjax.naming import Namer, argument_paths, result_paths
from fedcount._frameworks.jax.drjax.placements import Placements
from fedcount._frameworks.jax.drjax.values import Crossing, users_among
from fedcount._signatures import walk

_NO_TRANSFER = (
    "the program has no DrJAX broadcast or reduction that its result needs, so nothing is"
    " counted; data can still move in ways that fedcount can't see, such as a closure,"
    " `jnp.mean(x, 0)` or `psum`"
)


class _Row(NamedTuple):
    crossing: Crossing
    tensor: Tensor


def payload_of(jaxpr: Any) -> Payload:
    flow = Flow(jaxpr)
    users = users_among(reach([*flow.results, *flow.effects], lambda value: value.after))
    live = [crossing for crossing in flow.crossings if crossing.result in users]
    if not live:
        return Payload((), warnings=(_NO_TRANSFER,))
    placements, namer = Placements(flow.crossings), Namer(unwrap(jaxpr), flow, users)
    has_several = len({crossing.placement for crossing in live}) > 1
    held, unsent = held_by(namer.arguments, live, users, placements)
    of_clients = {tensor.path for tensor in held if tensor.placement == "clients"}
    once: dict[tuple[int, ...], Tensor] = {}
    for site, runs in grouped(live, lambda crossing: crossing.site).items():
        last, name = runs[-1], namer.name(runs)
        leaf = arrays.leaf(last.result.aval)
        once[site] = Tensor(
            f"{last.placement}/{name}" if has_several else name,
            shape_of(placements.share(last)),
            leaf.dtype,
            placement="server" if last.direction == "down" else "clients",
            role=leaf.role,
            label=namer.label(runs[0], name, of_clients),
        )
    certain = _settle_branches([_Row(crossing, once[crossing.site]) for crossing in live])
    rows = _one_for_each_site(certain)
    tensors = unique_each_way((crossing.direction, tensor) for crossing, tensor in rows)
    rows = [_Row(crossing, next(tensors)) for crossing, _ in rows]
    transfers = tuple(
        Transfer(*key, Inventory(row.tensor for row in group))
        for key, group in itertools.groupby(
            rows, lambda row: (row.crossing.direction, row.crossing.intrinsic, row.crossing.phase)
        )
    )
    warnings = [
        *_unknowns(rows),
        *(_by_placement(rows) if has_several else []),
        *placements.warnings(users, namer.arguments),
    ]
    return Payload(transfers, warnings=tuple(warnings), held=held, _unsent=unsent)


def signature_of(jaxpr: Any) -> Inventory:
    def side(root: str, names: list[str], atoms: list[Any]) -> walk.Branch:
        return walk.Branch(
            (name.removeprefix(f"{root}/") if name != root else None, arrays.leaf(atom.aval))
            for name, atom in zip(names, atoms, strict=True)
            if hasattr(atom.aval, "dtype")
        )

    jaxpr = unwrap(jaxpr)
    parameter = side("parameter", argument_paths(jaxpr), jaxpr.invars)
    result = side("result", result_paths(jaxpr), jaxpr.outvars)
    walker = walk.Walk(lambda node: node)
    held = walker.inventory(walk.function(parameter, result))
    return part_of(held, held, "a signature shows what is held; for what is sent, use `payload`")


def _settle_branches(rows: list[_Row], level: int = 0) -> list[_Row]:
    """Leaves, of each `cond` and in each direction, what is sent whichever branch runs."""
    settled = [row for row in rows if len(row.crossing.branches) == level]
    inside = (row for row in rows if len(row.crossing.branches) > level)
    choices = grouped(inside, lambda r: (r.crossing.branches[level].choice, r.crossing.direction))
    for group in choices.values():
        branches = grouped(group, lambda row: row.crossing.branches[level].number)
        numbers = range(group[0].crossing.branches[level].total)
        settled += _lightest([_settle_branches(branches.get(n, []), level + 1) for n in numbers])
    return settled


def _lightest(branches: list[list[_Row]]) -> list[_Row]:
    """Counts the lightest branch, and what the others may add as an unknown number of runs."""

    def total(rows: list[_Row], field: str) -> int:
        return sum((getattr(r.tensor, field) or 0) * (r.crossing.times or 0) for r in rows)

    def size(rows: list[_Row]) -> tuple[int, int]:
        return total(rows, "bytes"), total(rows, "elements")

    def kind(row: _Row) -> object:
        return row.tensor.shape, row.tensor.dtype, row.crossing.times

    def is_known(row: _Row) -> bool:
        return row.crossing.times is not None and row.tensor.bytes is not None

    def phases(rows: list[_Row]) -> int:
        return max((row.crossing.phase for row in rows), default=0)

    lightest = min(branches, key=lambda rows: (size(rows), -phases(rows)))
    if any(size(rows)[1] < size(lightest)[1] for rows in branches):
        lightest = []  # One has the fewest bytes, and another the fewest elements.
    kept = list(lightest)
    for rows in branches:
        if rows is lightest or (size(rows) == size(lightest) and all(map(is_known, rows))):
            continue
        counted = collections.Counter(map(kind, filter(is_known, lightest)))
        for row in rows:
            counted[kind(row)] -= 1
            if counted[kind(row)] < 0:
                reason = row.crossing.open_in or "a cond whose branches differ"
                crossing = dataclasses.replace(row.crossing, times=None, open_in=reason)
                kept.append(_Row(crossing, row.tensor))
    return kept


def _one_for_each_site(rows: list[_Row]) -> list[_Row]:
    """Folds a loop's transfers into one row in their last phase, with their number as an axis."""
    folded = []
    for runs in grouped(rows, lambda r: (r.crossing.site, r.crossing.times is None)).values():
        crossing, tensor = max(runs, key=lambda row: row.crossing.phase)
        times = None if crossing.times is None else sum(row.crossing.times or 0 for row in runs)
        if times != 1 and tensor.shape is not None:
            tensor = dataclasses.replace(tensor, shape=(times, *tensor.shape))
        folded.append(_Row(crossing, with_a_byte_each(tensor)))
    return sorted(folded, key=lambda r: (r.crossing.phase, r.crossing.direction, r.crossing.site))


def _unknowns(rows: list[_Row]) -> Iterator[str]:
    open_rows = (row for row in rows if row.crossing.open_in)
    for place, group in grouped(open_rows, lambda row: row.crossing.open_in).items():
        names = some(list(dict.fromkeys(row.tensor.path for row in group)))
        yield f"{names} is sent in {place}, so the program doesn't say how many times"
    yield from unknown_sizes(row.tensor for row in rows)


def _by_placement(rows: list[_Row]) -> Iterator[str]:
    shares = []
    for placement, group in grouped(rows, lambda row: row.crossing.placement).items():
        down, up = (Inventory(t for c, t in group if c.direction == d) for d in DIRECTIONS)
        figures = [f"{units.count(side.bytes, side.exact)} B" for side in (down, up)]
        shares.append(f"{placement} ({figures[0]} down, {figures[1]} up)")
    yield (
        "the totals add up one member's share at each of the program's placements:"
        f" {', '.join(shares)}; a path starts with its placement"
    )

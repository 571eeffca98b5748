"""What a run sends that its author may not expect, each with the bytes that it costs."""

import collections
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fedcount._core import units
from fedcount._core.errors import some
from fedcount._core.paths import is_unnamed
from fedcount._core.payload import Direction
from fedcount._core.run import Run, provenance, why_unsteady
from fedcount._core.tensor import Tensor
from fedcount._runs.message_log import LoggedMessage


class _Alike(NamedTuple):
    """The first of the messages that are alike, and their number in the whole run."""

    sent: LoggedMessage
    times: int


def about(run: Run, log: Sequence[LoggedMessage]) -> list[str]:
    """Returns a warning for each cost that the program's author may not expect."""
    found: dict[tuple[object, ...], _Alike] = {}
    for sent in log:
        key = id(sent.tensors), sent.direction, sent.message_type, sent.unchanged
        first, times = found.get(key, (sent, 0))
        found[key] = _Alike(first, times + repeats(run, sent))
    messages = list(found.values())
    return [
        *_widened(run, messages, "down"),
        *_widened(run, messages, "up"),
        *_evaluated(run, messages),
        *(_unchanged(run, messages) if run.data else []),
        *_in_the_clear(run, messages),
    ]


def repeats(run: Run, sent: LoggedMessage) -> int:
    """Returns how often a message counts. One of the last round counts in each projected one."""
    is_repeated = sent.round == run.rehearsed_rounds > 0 and not why_unsteady(run)
    return 1 + run.rounds - run.rehearsed_rounds if is_repeated else 1


def _cost(run: Run, direction: Direction, size: int) -> str:
    whole = getattr(run.total, direction)
    if not whole.exact:
        return f"{units.size(size, exact=False)} in the run"
    share = units.share(size, whole.bytes)
    return f"{units.size(size)} in the run, {share} of all that goes {direction}"


def _going(messages: list[_Alike], direction: Direction) -> list[_Alike]:
    return [alike for alike in messages if alike.sent.direction == direction]


def _identity(tensor: Tensor, sent: LoggedMessage) -> tuple[object, ...]:
    """Returns a key by which one array is known in messages of any type."""
    record, _, key = tensor.path.partition("/")[2].partition("/")
    return "" if record == sent.meaning.unnamed_record else record, key, tensor.shape


def _widened(run: Run, messages: list[_Alike], direction: Direction) -> Iterator[str]:
    costs: collections.Counter[tuple[str, str]] = collections.Counter()
    since: dict[tuple[str, str], int] = {}
    paths: dict[tuple[str, str], dict[tuple[object, ...], str]] = {}
    for was, tensor, (sent, times) in _wider_than_at_first(_going(messages, direction)):
        change = was.dtype, tensor.dtype
        costs[change] += ((tensor.bytes or 0) - (was.bytes or 0)) * times
        since.setdefault(change, sent.round)
        paths.setdefault(change, {}).setdefault(_identity(tensor, sent), tensor.path)
    for change, cost in costs.most_common():
        yield (
            f"what first goes {direction} as {change[0]} widens to {change[1]} in round"
            f" {since[change]:,} ({some(list(paths[change].values()), 2)}), which adds"
            f" {_cost(run, direction, cost)}"
        )


def _wider_than_at_first(messages: list[_Alike]) -> Iterator[tuple[Tensor, Tensor, _Alike]]:
    """Yields (as it first was, as it is, its message) for each array that has grown.

    Clients that differ from the start are no surprise, so "first" is the widest of them.
    """
    first: dict[tuple[object, ...], tuple[Tensor, tuple[int, int]]] = {}
    for alike in sorted(messages, key=lambda alike: (alike.sent.round, alike.sent.phase)):
        now = alike.sent.round, alike.sent.phase
        for tensor in alike.sent.tensors:
            if tensor.role == "model":
                was, then = first.setdefault(_identity(tensor, alike.sent), (tensor, now))
                if (tensor.bytes or 0) <= (was.bytes or 0):
                    continue
                if then == now:
                    first[_identity(tensor, alike.sent)] = tensor, now
                else:
                    yield was, tensor, alike


def _evaluated(run: Run, messages: list[_Alike]) -> Iterator[str]:
    costs: collections.Counter[str] = collections.Counter()
    for sent, times in _going(messages, "down"):
        costs[sent.meaning.purpose] += sent.tensors.where(role="model").bytes * times
    if costs["training"] and costs["evaluation"]:
        cost = _cost(run, "down", costs["evaluation"])
        yield f"the model goes down again for evaluation, which takes {cost}"


def _unchanged(run: Run, messages: list[_Alike]) -> Iterator[str]:
    costs: collections.Counter[str] = collections.Counter()
    changed = set()
    for sent, times in _going(messages, "up"):
        unchanged = set(sent.unchanged)
        for tensor in sent.tensors:
            if tensor.path in unchanged:
                costs[tensor.path] += (tensor.bytes or 0) * times
            else:
                changed.add(tensor.path)
    paths = [path for path, cost in costs.most_common() if cost and path not in changed]
    if paths:
        cost = _cost(run, "up", sum(costs[path] for path in paths))
        if spared := provenance(run).spared_wire_bytes:
            cost += (
                "; the size on the wire is then an upper bound, as a server that still has an"
                f" array doesn't ask for it, which may spare up to {units.size(spared)}"
            )
        verb = "comes" if len(paths) == 1 else "come"
        yield (
            f"{units.plural(len(paths), 'array')} {verb} back unchanged in every reply"
            f" ({some(paths, 2)}), which takes {cost}"
        )


def _in_the_clear(run: Run, messages: list[_Alike]) -> Iterator[str]:
    """Warns of what goes up beside a secure sum, and `secure = true` would refuse."""
    replies = _going(messages, "up")
    if not any(t.secure and t.role == "model" for sent, _ in replies for t in sent.tensors):
        return
    costs: collections.Counter[str] = collections.Counter()
    for sent, times in replies:
        for tensor in sent.tensors:
            is_exempt = tensor.secure or tensor.path in sent.meaning.bookkeeping
            if not is_exempt and not is_unnamed(tensor):
                costs[tensor.path] += (tensor.bytes or 0) * times
    if costs:
        paths = [path for path, _ in costs.most_common()]
        verb = "goes" if len(paths) == 1 else "go"
        yield (
            f"beside the secure sum, {some(paths, 3)} {verb} up in the clear, which takes"
            f" {_cost(run, 'up', costs.total())}"
        )

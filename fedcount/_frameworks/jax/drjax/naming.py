"""Names what is sent after the program's arguments and results.

A value takes the first of these that it has:

1. the argument that it is, or the result that it is, unchanged;
2. going down, the argument of its size that it is made from; going up, the result of its size
   that it feeds, as an update feeds the new weights;
3. the other of those two;
4. the primitive's name, under the part of the result that it feeds.
"""

import collections
import itertools
import math
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

from fedcount._core.iterables import reach
from fedcount._frameworks.jax.drjax.flow import Flow
from fedcount._frameworks.jax.drjax.values import Crossing, Value

# One step of a path as JAX prints it: ['key'], [0], [<flat index 0>] or .field
_STEP = re.compile(r"""\[(?:'(.*?)'|"(.*?)"|<flat index (\d+)>|([^\]]*))\]|\.?([^.\[]+)""")
# Names are a help, not a figure: past this many values, one takes a plainer name.
_MOST_VISITS = 2_000
_MOST_NAMES = 4


def argument_paths(jaxpr: Any) -> list[str]:
    return _paths(getattr(jaxpr.debug_info, "arg_names", None), len(jaxpr.invars), "parameter")


def result_paths(jaxpr: Any) -> list[str]:
    return _paths(getattr(jaxpr.debug_info, "result_paths", None), len(jaxpr.outvars), "result")


def _paths(texts: Any, count: int, root: str) -> list[str]:
    if not isinstance(texts, tuple) or len(texts) != count or not all(texts):
        return [f"{root}/{at}" for at in range(count)]
    paths = [tuple("".join(groups) for groups in _STEP.findall(text)) for text in texts]
    children = collections.Counter(path[:-1] for path in paths)
    names = []
    for text, path in zip(texts, paths, strict=True):
        # Flax keeps each variable's array in a field `value`.
        is_boxed = text.endswith(".value") and children[path[:-1]] == 1
        steps = path[:-1] if is_boxed else path
        # As in TFF, a result's own names need no prefix, and its positions do.
        is_named = root == steps[0] == "result" and len(steps) > 1 and not steps[1].isdigit()
        names.append("/".join(steps[1:] if is_named else steps))
    return names


class Namer:
    def __init__(self, jaxpr: Any, flow: Flow, users: Mapping[Value, list[Value]]) -> None:
        self._users = users
        self.arguments = dict(zip(flow.arguments, argument_paths(jaxpr), strict=True))
        self._results: dict[Value, str] = {}
        for value, path in zip(flow.results, result_paths(jaxpr), strict=True):
            self._results.setdefault(value, path)

    def name(self, runs: Sequence[Crossing]) -> str:
        """Names one transfer, of which a scan has many `runs`."""
        first, last = runs[0], runs[-1]
        is_down = first.direction == "down"
        unchanged = last.operand if is_down else last.result
        if name := self.arguments.get(first.operand) or self._results.get(unchanged):
            return name
        if is_down and not last.operand.after:
            return "constant"
        made_from = self._made_from(first)
        return (
            (made_from if is_down else None)
            or self._feeds(unchanged, last)
            or made_from
            or "/".join([*self._part_fed(last), last.intrinsic])
        )

    def label(self, first: Crossing, name: str, of_clients: Container[str]) -> str | None:
        """Returns a label where `name` is a client's argument, and more than that is sent."""
        if name not in of_clients or first.operand in self.arguments:
            return None
        if first.direction == "down":
            return "computed from the result of a reduction"
        sources = list(itertools.islice(self._sources(first), _MOST_NAMES))
        return f"computed from {' and '.join(sources)}" if len(sources) > 1 else None

    def _made_from(self, crossing: Crossing) -> str | None:
        return next(self._sources(crossing), None)

    def _sources(self, crossing: Crossing) -> Iterator[str]:
        """Yields the arguments of its size that what is sent is made from, the nearest first."""
        sources = _alike(crossing.operand, crossing, lambda value: value.after)
        return (self.arguments[value] for value in sources if value in self.arguments)

    def _feeds(self, start: Value, crossing: Crossing) -> str | None:
        """Returns the name of a result of the same size that `start` feeds.

        Takes the farthest result: an update feeds the momentum, and that the weights.
        """
        fed = [v for v in _alike(start, crossing, self._users.__getitem__) if v in self._results]
        return self._results[fed[-1]] if fed else None

    def _part_fed(self, crossing: Crossing) -> list[str]:
        reached = itertools.islice(reach([crossing.result], self._users.__getitem__), _MOST_VISITS)
        paths = [self._results[value].split("/") for value in reached if value in self._results]
        shared = itertools.takewhile(lambda names: len(set(names)) == 1, zip(*paths, strict=False))
        return [names[0] for names in shared]


def _sizes(crossing: Crossing) -> set[Any]:
    return {math.prod(crossing.operand.shape), math.prod(crossing.result.shape)}


def _alike(
    start: Value, crossing: Crossing, onward: Callable[[Value], Iterable[Value]]
) -> Iterable[Value]:
    """Returns the values that `onward` reaches from `start` and that have the size sent."""
    sizes = _sizes(crossing)

    def is_alike(value: Value) -> bool:
        if value.crossing and sizes & _sizes(value.crossing):  # Such as an outer placement's.
            sizes.update(_sizes(value.crossing))
        return math.prod(value.shape) in sizes

    alike = reach(filter(is_alike, [start]), lambda value: filter(is_alike, onward(value)))
    return itertools.islice(alike, _MOST_VISITS)

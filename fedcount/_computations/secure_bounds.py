"""Reads a secure sum's second operand: its width, its greatest input or its modulus.

That is one number or a struct of them. Recent releases of TFF write each as a literal, and older
ones as a TensorFlow function that returns a constant.
"""

from fedcount._computations import values
from fedcount._computations.local_code import Graph, Graphs, Place
from fedcount._computations.values import Computed, Struct, Value


class Bounds:
    def __init__(self) -> None:
        self._graphs = Graphs()

    def item(self, bound: Value | None, index: int) -> Value | None:
        """Returns the bound of a struct's item: its own, or else the one that all share."""
        if bound is None:
            return None
        graph, place = self._in_tensorflow(bound)
        is_struct = type(bound) is Struct or (graph is not None and graph.is_struct(place))
        return values.select(bound, index) if is_struct else bound

    def number(self, bound: Value) -> int | None:
        """Returns the bound, or `None` if it is no constant."""
        graph, place = self._in_tensorflow(bound)
        found = graph.constant(place) if graph else values.integer(values.member(bound))
        return found if isinstance(found, int) else None

    def _in_tensorflow(self, bound: Value) -> tuple[Graph | None, Place]:
        """Returns the function that computes `bound`, if any, and the place in its result."""
        root, place = values.root_of(values.member(bound))
        return self._graphs.of(root) if type(root) is Computed else None, place

"""Flattens anything nested into tensors with paths.

A source takes part by saying of each of its nodes whether it is a `Leaf` or a `Branch`.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from fedcount._core import dtypes, limits
from fedcount._core.errors import some, suggestion
from fedcount._core.inventory import Inventory, with_origin
from fedcount._core.tensor import MODEL_ROLES, Placement, Role, Shape, Tensor, with_recorded_size

LONE_PATH = "value"
NO_TENSORS = "the source holds no tensors"
FLAGS = {"trainable": True, "non_trainable": False}


class Leaf(NamedTuple):
    """A tensor.

    Attributes:
      tie: Leaves with the same are one tensor, for a framework that settles roles first.
      array: The live object, if there is one.
      size: Its bytes, where its shape and dtype don't give them.
    """

    dtype: str
    shape: Shape
    role: Role = "model"
    trainable: bool | None = None
    label: str | None = None
    tie: Hashable = None
    array: Any = None
    size: int | None = None


class Branch(NamedTuple):
    """Children by name. The name `None` adds nothing to the path.

    `role` goes to each tensor below whose own is "model" or "buffer".
    """

    children: Iterable[tuple[str | None, Any]]
    placement: Placement | None = None
    is_sequence: bool = False
    is_function: bool = False
    role: Role | None = None


Expand = Callable[[Any], Leaf | Branch]


def in_memory(dtype: str, shape: Shape) -> Leaf:
    """Returns the leaf of an array in memory, where a value such as an int4 takes a whole byte."""
    size = Tensor("", shape, dtype).elements if dtype in dtypes.NARROW else None
    return Leaf(dtype, shape, size=size)


def struct(fields: Iterable[tuple[str | None, Any]]) -> Branch:
    return Branch((name or str(at), child) for at, (name, child) in enumerate(fields))


def function(parameter: Any | None, result: Any) -> Branch:
    first = [] if parameter is None else [("parameter", parameter)]
    return Branch([*first, ("result", result)], is_function=True)


def placed(member: Any, placement: Placement) -> Branch:
    return Branch([(None, member)], placement=placement)


def sequence(element: Any) -> Branch:
    return Branch([(None, element)], is_sequence=True)


class Walk:
    """Holds any number of flattenings to one set of limits."""

    def __init__(self, expand: Expand) -> None:
        self._expand = expand
        self._parts = self._tensors = self._characters = 0
        self._met_function = self._met_placement = False
        self.path = ""  # Of the node being expanded, for messages.
        self.ties: list[Hashable] = []  # One for each tensor that was listed.
        self.arrays: dict[str, Any] = {}  # By path.

    def tensors(
        self,
        root: Any,
        prefix: str = "",
        placement: Placement | None = None,
        leading: tuple[int | None, ...] = (),
    ) -> list[Tensor]:
        """Lists the tensors under `root`, with `leading` before each shape."""
        trainable = flag_in(prefix)
        found = []
        children: Iterator[tuple[str | None, Any]] = iter([(None, root)])
        role: Role = "model"
        stack = [(children, prefix, placement, leading, trainable, role)]
        while stack:
            children, prefix, placement, leading, trainable, role = stack[-1]
            for name, child in children:
                path, flag = prefix, trainable
                if name is not None:
                    path = f"{prefix}/{name}" if prefix else name
                    flag = FLAGS.get(name, trainable)
                self.charge(path)
                node = self._expand(child)
                if isinstance(node, Branch):
                    self._met_function |= node.is_function
                    self._met_placement |= node.placement is not None
                    longer = (*leading, None) if node.is_sequence else leading
                    limits.TYPE_DEPTH.check(len(stack))
                    where, inner = node.placement or placement, iter(node.children)
                    stack.append((inner, path, where, longer, flag, node.role or role))
                    break
                self._tensors += 1
                if self._tensors > limits.TENSORS.most:
                    raise limits.TENSORS.error()
                if role != "model" and node.role in MODEL_ROLES:
                    node = node._replace(role=role, trainable=node.trainable and False)
                if node.role != "model" or flag is None:
                    flag = node.trainable
                self.ties.append(node.tie)
                found.append(
                    Tensor(
                        path or LONE_PATH,
                        None if node.shape is None else leading + node.shape,
                        node.dtype,
                        placement=placement,
                        role=node.role,
                        trainable=flag,
                        label=node.label,
                    )
                )
                if node.size is not None and not leading:
                    found[-1] = with_recorded_size(found[-1], node.size, found[-1].bits)
                if node.array is not None:
                    self.arrays[path] = node.array
            else:
                stack.pop()
        return found

    def inventory(self, root: Any) -> Inventory:
        tensors = self.tensors(root)
        return with_origin(Inventory(tensors, warnings=self.warnings(tensors)), "values")

    def warnings(self, tensors: list[Tensor]) -> list[str]:
        warnings = unknown_dtypes(tensors) if tensors else [NO_TENSORS]
        if self._met_function and self._met_placement:
            warnings.append(
                "a signature shows what is held, not what is sent; for that, use `payload`"
            )
        return warnings

    def charge(self, path: str) -> None:
        self.path = path
        self._parts += 1
        self._characters += len(path)
        if self._parts > limits.TYPE_PARTS.most:
            raise limits.TYPE_PARTS.error()
        if self._characters > limits.PATH_CHARACTERS.most:
            raise limits.PATH_CHARACTERS.error()


def flag_in(path: str) -> bool | None:
    """Says whether `path` lies under `trainable` or `non_trainable`, the inner one deciding."""
    if "trainable" not in path:
        return None
    return next((FLAGS[name] for name in reversed(path.split("/")) if name in FLAGS), None)


def left_out(paths: Sequence[str]) -> str:
    return f"plain numbers and text are no tensors, and are left out: {some(paths)}"


def unknown_dtypes(tensors: Iterable[Tensor]) -> list[str]:
    names = list(dict.fromkeys(t.dtype for t in tensors if t.dtype not in dtypes.BITS))
    if not names:
        return []
    return [
        f"no size is known for {some(names)}: an abstract type, or no known dtype"
        + suggestion(names[0], dtypes.BITS)
    ]

"""Numbers the labels that a `Meter` is given for its rounds and its clients."""

import contextlib
import math
import operator
from collections.abc import Hashable, Sequence
from typing import Any

from fedcount._core.errors import WrongKindError, type_name


def checked(what: str, label: Any) -> Hashable:
    """Returns `label` as a key. A whole number is the same label in any library's type."""
    if type(label) in (int, str):
        return label  # type: ignore[no-any-return]
    with contextlib.suppress(TypeError):
        return int(operator.index(label))
    if isinstance(label, float) and label.is_integer():
        return int(label)
    # A tensor is hashed by its identity, so equal ones would be different labels.
    if not getattr(label, "shape", None) and not hasattr(label, "detach"):
        with contextlib.suppress(TypeError):
            hash(label)
            return label  # type: ignore[no-any-return]
    raise WrongKindError(
        f"{what} must be a label, such as a number or a name, not {type_name(label)}"
    )


def plain(label: Hashable) -> Hashable:
    """Returns `label` as JSON can hold it: as a number, a text, or a tuple of those."""
    return tuple(map(_plain_part, label)) if isinstance(label, tuple) else _plain_part(label)


def _plain_part(label: Any) -> Hashable:
    if isinstance(label, float) and math.isfinite(label):
        return float(label)
    with contextlib.suppress(TypeError):
        return int(operator.index(label))
    return None if label is None else str(label)


class Numbering:
    """Numbers labels from 0, in the order in which they come. Counting up takes no memory."""

    def __init__(self) -> None:
        self._counted = range(0)
        self._others: dict[Hashable, int] = {}
        self._other_names: list[Hashable] = []

    def __len__(self) -> int:
        return len(self._counted) + len(self._others)

    def find(self, label: Hashable) -> int | None:
        """Returns the number of a label that has one."""
        if isinstance(label, int) and label in self._counted:
            return label - self._counted.start
        return self._others.get(label)

    def add(self, label: Hashable) -> int:
        """Gives a new label the next number."""
        number = len(self)
        if isinstance(label, int) and not number:
            self._counted = range(label, label + 1)
        elif isinstance(label, int) and label == self._counted.stop and not self._others:
            self._counted = range(self._counted.start, label + 1)
        else:
            self._others[label] = number
            self._other_names.append(plain(label))
        return number

    def names(self) -> Sequence[Hashable]:
        """Returns the plain labels, in the order of their numbers."""
        if self._counted and not self._others:
            return self._counted
        return (*self._counted, *self._other_names)

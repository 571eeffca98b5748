"""One call that the program makes of something that isn't its own."""

import functools
import inspect
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fedcount._no_data import marks, program
from fedcount._no_data.ledger import LEDGER, Source
from fedcount._no_data.made_up import plain
from fedcount._no_data.unknown import Unknown, is_unknown

# NumPy's functions that write to their first operand. PyTorch's end in an underscore.
_WRITES = frozenset(
    """at copyto put put_along_axis putmask place fill_diagonal shuffle fill partition
    assign assign_add assign_sub aggregate_inplace""".split()
)
# The hook for calls, which `child` puts here as it imports all that calls `call_as_program`.
DISPATCH: list[Callable[..., Any]] = []


class Call:
    """A function with its arguments.

    Attributes:
      owner: The object whose method it is, or which is called. None for a plain function.
      library: The top-level package that defines it. For an unknown's method it is "".
      operands: The arguments, after the owner if that is an instance.
    """

    def __init__(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs
        self.run = functools.partial(perform, function, *args, **kwargs)
        self.owner: Any
        if isinstance(function, Unknown):
            self.owner, self.name, self.module = function._owner, function._name, ""
        else:
            # An object that is called, such as a model, owns the call as it would a method's.
            is_object = not isinstance(getattr(function, "__name__", None), str)
            method = getattr(function, "__wrapped__", 0)
            method = function if hasattr(function, "__self__") else method
            owner = function if is_object else getattr(method, "__self__", None)
            self.owner = None if isinstance(owner, types.ModuleType) else owner
            self.name = "__call__" if is_object else function.__name__
            module = None if is_object else getattr(function, "__module__", None)
            if inspect.isfunction(function) and program.is_own(inspect.unwrap(function)):
                module = function.__globals__.get("__name__")  # A wrapper takes on its module.
            self.module = module or type(function if owner is None else plain(owner)).__module__
        self.library: str = self.module.partition(".")[0].lstrip("_")
        self.arguments = [*args, *kwargs.values()]
        self.is_method = self.owner is not None and not isinstance(self.owner, type)
        self.operands = [self.owner, *self.arguments] if self.is_method else self.arguments

    @functools.cached_property
    def marked(self) -> list[Any]:
        """The marked values and the unknowns among the operands."""
        return list(marks.found_in(self.operands)) if LEDGER.has_marks else []

    @functools.cached_property
    def unknowns(self) -> list[Any]:
        return [one for one in self.marked if is_unknown(one)]

    @functools.cached_property
    def origin(self) -> str:
        """The package and the name, as "peft.get_peft_model" or "trl.SFTTrainer().train".

        It serves for libraries that may be stood in for, and so have no function to find.
        """
        if isinstance(self.function, Unknown):
            path, has_call, rest = self.function._origin.partition("(")
            package, _, inner = path.partition(".")
            return f"{package}.{inner.rpartition('.')[2]}{has_call}{rest}" if inner else path
        name = getattr(self.function, "__qualname__", None) or type(self.function).__name__
        return f"{self.library}.{name}".removesuffix(".__init__")

    @property
    def package(self) -> str:
        """The `library`, or the package that an unknown function stands in for."""
        return self.library or self.origin.partition(".")[0].partition("(")[0]

    @property
    def source(self) -> Source:
        return marks.source_in(*self.marked)

    @property
    def written(self) -> list[Any]:
        """The operands that the call writes to, by the conventions of the array libraries."""
        name = self.name
        writes = name in _WRITES or (name.endswith("_") and not name.endswith("__"))
        writes |= self.kwargs.get("inplace") is True or (name == "sort" and self.is_method)
        writes &= name != "partition" or self.is_method
        first = self.operands[:1] if marks.is_array(self.owner) else self.args[:1]
        first = self.operands[:2] if isinstance(self.owner, Unknown) else first
        outputs = self.args[self.function.nin :] if isinstance(self.function, np.ufunc) else ()
        return [
            *(first if writes else ()),
            *filter(marks.is_array, [self.kwargs.get("out"), *outputs]),
        ]

    def argument(self, position: int, name: str, default: Any = None) -> Any:
        return self.args[position] if position < len(self.args) else self.kwargs.get(name, default)

    def has_marks_only_at(self, positions: Sequence[int] | None, keywords: frozenset[str]) -> bool:
        """Whether each marked argument has one of the positions or keywords. None means no."""
        if positions is None:
            return False
        others = [one for at, one in enumerate(self.args) if at not in positions]
        others += [one for key, one in self.kwargs.items() if key not in keywords]
        return not marks.source_in(others)


def perform(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Does an operation for the program. An error that passes through here isn't fedcount's own."""
    return function(*args, **kwargs)


def call_as_program(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Calls a function as the program's own line would, such as one that it hands to `map`."""
    return perform(DISPATCH[0](function, *args, **kwargs))

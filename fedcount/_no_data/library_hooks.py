"""What a library's module can tell the rest of this package, and how each is asked."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

# What to do in place of a call.
Action = Callable[[], Any]
# It takes a `Call`, and returns None for one that is not its library's concern.
CallHook = Callable[[Any], Any]


class Library(NamedTuple):
    """What is known of one library. Whatever no library vouches for comes out unknown.

    Attributes:
      rule: Returns an `Action` to do in place of a call. Nothing marks its result afterwards.
      is_sized_by_shapes: Whether no marked operand can alter the shapes or dtypes of the result.
      reads_no_values: Whether the call looks only at the shape and dtype of its first operand.
      takes_a_shape: Whether the call makes an array whose dimensions are its whole numbers.
      gives: Returns what kind of thing a skipped call `Gives`.
      keeps_models: Whether a skipped call leaves the shapes of the models that it is handed.
      only_logs: Whether the call has no effect on anything that the program can send.
      skipped: Does what a skipped call would have done. It may return the call's result.
      after_skip: Is told of a skipped call, and of the unknown that it gave.
      skipped_with: Is told of each value that took part in skipped work.
      parts: Returns the arrays that a model holds.
      memory: Returns one object for all arrays that share memory.
      perturb: Gives an array or a model made-up values, in place, and returns True.
      attribute: Returns an unknown in place of an object's attribute.
      store: Sets an attribute or an item to a made-up value in its own way, and returns True.
      data_modules: The modules that give data. The program gets an unknown for each.
      idle_modules: The modules that log, plot or train. The program gets an unknown for each.
      read_only: The top-level packages that build no model, and alter no argument but by the
        conventions of array libraries, such as `out=`.
      numbers: The origins, as `Unknown` has them, of the unknowns that are one number.
      never_stood_in: The top-level packages whose absence is an error.
    """

    rule: CallHook | None = None
    is_sized_by_shapes: CallHook | None = None
    reads_no_values: CallHook | None = None
    takes_a_shape: CallHook | None = None
    gives: CallHook | None = None
    keeps_models: CallHook | None = None
    only_logs: CallHook | None = None
    skipped: CallHook | None = None
    after_skip: Callable[[Any, Any], None] | None = None
    skipped_with: Callable[[Any], None] | None = None
    parts: Callable[[Any], Any] | None = None
    memory: Callable[[Any], Any] | None = None
    perturb: Callable[[Any], bool | None] | None = None
    attribute: Callable[[Any, str], Any] | None = None
    store: Callable[[Any, str, Any], bool | None] | None = None
    data_modules: tuple[str, ...] = ()
    idle_modules: tuple[str, ...] = ()
    read_only: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()
    never_stood_in: tuple[str, ...] = ()


_FUNCTIONS: dict[str, list[Any]] = {field: [] for field in Library._fields}
_NAMES: dict[str, set[str]] = {field: set() for field in Library._fields}


def register(libraries: Iterable[Library]) -> None:
    """Adds libraries, which are asked in this order."""
    for library in libraries:
        for field, value in library._asdict().items():
            if isinstance(value, tuple):
                _NAMES[field].update(value)
            elif value is not None:
                _FUNCTIONS[field].append(value)


def ask(field: str, *args: Any) -> Any:
    """Returns the first answer that is neither None nor False, or else None."""
    for function in _FUNCTIONS[field]:
        answer = function(*args)
        if answer is not None and answer is not False:
            return answer
    return None


def listed(field: str) -> set[str]:
    """Returns the names that any library has in this field."""
    return _NAMES[field]

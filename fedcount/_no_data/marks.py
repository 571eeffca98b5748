"""Puts a mark on a real value, and finds the marks in one.

An array is marked by its memory, so that every view shares the mark. Bytes are marked by their
content, so that the mark survives copies. A number or a text becomes one of `unknown`'s classes.
"""

import collections
import inspect
import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from fedcount._no_data import library_hooks, program
from fedcount._no_data.guesses import GUESSES
from fedcount._no_data.ledger import LEDGER, Source
from fedcount._no_data.made_up import Made, note_mark, number, plain
from fedcount._no_data.unknown import as_unknown, text

GROWING = (list, set, dict, collections.deque, bytearray)
NESTS: Any = (list, tuple, set, frozenset, collections.deque, type({}.values()), type({}.items()))
# Beyond this many elements, a model's memory is left untouched, as it may not fit.
MOST_ELEMENTS = 500_000_000

_PLAIN = frozenset({int, float, bool, type(None)})
_DEEPEST = 8
LAYER_LIBRARIES = frozenset("torch keras tf_keras tensorflow flax equinox mlx haiku".split())
# Noise repeats after this many elements. A prime, so that no two rows of a matrix are alike.
_PERIOD = 65_521
_NOISE = np.random.default_rng(0).uniform(0.01, 1, 2 * _PERIOD).astype("float32")


def is_array(value: Any) -> bool:
    """Whether it is an array, a tensor or a variable of any framework."""
    kind = type(value)
    numeric = hasattr(kind, "__matmul__") or isinstance(value, np.generic)
    return numeric and hasattr(kind, "shape") and hasattr(value, "dtype")


def has_dtype(value: Any, word: str) -> bool:
    return is_array(value) and word in str(value.dtype)


def is_layer(kind: type) -> bool:
    """Whether it is a class of layers or models, in any framework."""
    bases = (base for base in kind.__mro__ if base.__name__ in ("Module", "Layer"))
    return any(base.__module__.partition(".")[0] in LAYER_LIBRARIES for base in bases)


def is_model(value: Any) -> bool:
    """Whether it is a layer, or another object whose arrays a library's module knows."""
    return is_layer(type(value)) or library_hooks.ask("parts", value) is not None


def memory(value: Any) -> Any:
    """Returns the object that carries a value's mark."""
    while isinstance(value, np.ndarray | np.flatiter) and is_array(value.base):
        value = value.base
    # An array may be a view of a bytearray.
    buffer = getattr(value, "base", None) if isinstance(value, np.ndarray) else value
    buffer = buffer.obj if isinstance(buffer, memoryview) else buffer
    if isinstance(buffer, bytearray):
        return buffer
    owner = (
        None if isinstance(value, np.ndarray | np.generic) else library_hooks.ask("memory", value)
    )
    return value if owner is None else owner


def source_of(value: Any) -> Source:
    """Returns the mark of the value itself, whatever it holds."""
    if isinstance(value, Made):
        return value._source
    if type(value) in _PLAIN:
        return Source.NONE
    if (stand_in := as_unknown(value)) is not None:
        return Source(stand_in._source)
    is_content = type(value) in (bytes, str)
    found = LEDGER.contents.get(hash(value)) if is_content else LEDGER.sources.get(memory(value))
    return Source(found or 0)


def parts(value: Any, fields: bool) -> Any:
    """Returns what a container, a model or the program's dataset holds, or an object's fields."""
    if isinstance(value, dict):
        return [*value, *value.values()]
    if isinstance(value, NESTS):
        return value
    if isinstance(value, slice):
        return value.start, value.stop, value.step
    if isinstance(value, str | bytes | type | type(sys)) or is_array(value):
        return ()
    held, kind = library_hooks.ask("parts", value), type(value)
    is_dataset = (hasattr(kind, "__getitem__") or hasattr(kind, "__iter__")) and program.is_own(
        kind
    )
    if held is None and (fields or is_dataset) and not inspect.isroutine(value):
        return [*getattr(value, "__dict__", {}).values()]
    return held or ()


def found_in(value: Any, fields: bool = False, depth: int = 0, seen: Any = None) -> Iterator[Any]:
    """Yields the marked values in a nest. For one of unknown size, it yields the unknown."""
    if source_of(value):
        stand_in = as_unknown(value)
        yield value if stand_in is None else stand_in
    elif depth < _DEEPEST and not _PLAIN.issuperset(map(type, held := parts(value, fields))):
        seen = {} if seen is None else seen
        if (id(value), depth) not in seen:  # Objects that refer to each other would take ages.
            seen[id(value), depth] = value
            for part in list(held):
                yield from found_in(part, fields, depth + 1, seen)


def source_in(*values: Any) -> Source:
    return max(map(source_of, found_in(values)), default=Source.NONE)


def holds_unknown(value: Any) -> bool:
    return any(as_unknown(one) is not None for one in found_in(value))


def mark(value: Any, source: Source = Source.VALUES, wholes: bool = True) -> Any:
    """Returns the value with all that it holds marked. An array or a list is marked in place.

    Without `wholes`, Python's whole numbers and texts stay as they are.
    """
    if not source or value is None or isinstance(value, Made | type | np.dtype):
        return value
    note_mark()
    if isinstance(value, np.bool_) or type(value) is float:
        return number(value, source)
    if type(value) in (int, bool) or isinstance(value, str):
        if not wholes:
            return value
        return text(source, real=value) if isinstance(value, str) else number(value, source)
    if type(value) is bytes:
        LEDGER.contents[hash(value)] = max(source, source_of(value))
    elif isinstance(value, tuple):
        return rebuilt(value, [mark(item, source, wholes) for item in value])
    elif isinstance(value, list | dict) and not is_layer(type(value)):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            value[key] = mark(value[key], source, wholes)
    elif (held := library_hooks.ask("parts", value)) is not None:
        mark(list(held), source)
    elif source > source_of(value):
        LEDGER.sources.set(memory(value), source)
    return value


def rebuilt(old: Any, items: list[Any]) -> Any:
    """Returns a tuple or a list of the same class as `old`."""
    return old._make(items) if hasattr(old, "_make") else type(old)(items)


def mapped(function: Any, nest: Any) -> Any:
    """Applies a function to the leaves of lists, tuples and dicts. What it leaves alike is kept."""
    if not isinstance(nest, list | tuple | dict):
        return function(nest)
    old = list(nest.values() if isinstance(nest, dict) else nest)
    new = [mapped(function, item) for item in old]
    if all(one is other for one, other in zip(old, new, strict=True)):
        return nest
    return dict(zip(nest, new, strict=True)) if isinstance(nest, dict) else rebuilt(nest, new)


def leaves(nest: Any) -> Iterator[Any]:
    """Yields the leaves of lists, tuples and dicts."""
    if isinstance(nest, list | tuple | dict) and not is_layer(type(nest)):
        for part in nest.values() if isinstance(nest, dict) else nest:
            yield from leaves(part)
    else:
        yield nest


def plain_nest(nest: Any) -> Any:
    return mapped(plain, nest)


def noise_like(array: Any) -> Any:
    """Returns marked, positive values of an array's framework, shape and dtype."""
    start, size = GUESSES.chance.randrange(_PERIOD), math.prod(array.shape)
    values = np.resize(_NOISE[start : start + min(size, _PERIOD)], tuple(array.shape))
    values *= 1 if GUESSES.is_large else 1e-3
    if isinstance(array, np.ndarray | np.generic):
        return mark(values.astype(array.dtype))
    if hasattr(array, "new_tensor"):
        return mark(array.new_tensor(values))
    return mark(array * 0 + values.astype(getattr(array.dtype, "name", array.dtype)))


def perturb(thing: Any) -> None:
    """Gives made-up values, in place, to an array, a model or a nest of them, as training would."""
    if isinstance(thing, np.ndarray) and thing.flags.writeable and thing.dtype.kind == "f":
        thing += noise_like(thing)
    if library_hooks.ask("perturb", thing) is None and isinstance(thing, list | tuple | dict):
        for part in thing.values() if isinstance(thing, dict) else thing:
            perturb(part)
    if is_array(thing) or is_layer(type(thing)):
        mark(thing)

"""Reads what is to vary, and lists its combinations."""

import ast
import collections
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

from fedcount._comparing.trials import text_of
from fedcount._core import limits
from fedcount._core.errors import FedcountError, WrongKindError, excerpt, naming, type_name

_RANGE = re.compile(r"\s*([-+]?\d[\d_]{0,30})\s*\.\.\s*([-+]?\d[\d_]{0,30})\s*", re.ASCII)
_LIKE_A_RANGE = re.compile(r"[-+.\deE\s]*\.\.[-+.\deE\s]*")
_TOKEN = re.compile(r""""[^"]*"|'[^']*'|.""", re.DOTALL)
_BOOLEANS = {"true": True, "false": False}


class Value(NamedTuple):
    """A setting's value, and the text that a script gets for it: as typed, where it was typed."""

    value: Any
    text: str


Settings = Mapping[str, Value]
Varied = dict[str, Sequence[Value] | range]


def of_texts(texts: Iterable[str]) -> dict[str, str]:
    """Returns the text of each key's values, from the command's KEY=VALUES."""
    vary: dict[str, str] = {}
    for text in texts:
        key, has_values, values = text.partition("=")
        if not (has_values and (key := key.strip())):
            raise FedcountError(f"{excerpt(text)} is neither KEY=A,B,C nor KEY=LOW..HIGH")
        if key in vary:
            raise FedcountError(f"{key} is given twice; list its values together, as {key}=1,2,3")
        vary[key] = values
    return vary


def varied(vary: object) -> Varied:
    """Returns each key's values, which are given as a list, a `range`, or the command's text."""
    if not isinstance(vary, Mapping):
        raise WrongKindError(
            f'vary must be a dict such as {{"rank": [4, 8]}}, not {type_name(vary)}'
        )
    if not vary:
        raise FedcountError("there is no setting to vary")
    found: Varied = {}
    for key, given in vary.items():
        if not isinstance(key, str):
            raise WrongKindError(f"a setting's key must be a str, not {type_name(key)}")
        with naming(key):
            found[key] = _parsed(given) if isinstance(given, str) else _listed(key, given)
            if not found[key]:
                raise FedcountError("there is no value to try; a range goes from low to high")
    return found


def length(values: Sequence[object]) -> int:
    """Returns `len(values)`, also for a range that is too long for `len`."""
    return values.index(values[-1]) + 1 if isinstance(values, range) else len(values)


def combinations(vary: Varied) -> Iterator[Settings]:
    """Yields each combination, with the last key changing fastest."""
    if (count := math.prod(map(length, vary.values()))) > limits.COMBINATIONS.most:
        raise FedcountError(
            f"{count:,} combinations are {limits.COMBINATIONS.error()}; list fewer values, or"
            " search a range with a limit"
        )
    lists = [list(map(as_value, values)) for values in vary.values()]
    return (dict(zip(vary, values, strict=True)) for values in itertools.product(*lists))


def as_value(value: object) -> Value:
    if isinstance(value, Value):
        return value
    if getattr(value, "shape", None) == () and callable(item := getattr(value, "item", None)):
        value = item()  # One of NumPy's numbers.
    return Value(value, text_of(value))


class Namer:
    """Names each combination, as "rank=8, lr=0.1". A name that comes again gets a number."""

    def __init__(self) -> None:
        self._uses: collections.Counter[str] = collections.Counter()

    def name(self, settings: Settings) -> str:
        name = ", ".join(f"{key}={value.text}" for key, value in settings.items())
        self._uses[name] += 1
        return name if self._uses[name] == 1 else f"{name} ({self._uses[name]})"


def _listed(key: str, given: object) -> Sequence[Value] | range:
    if isinstance(given, range):
        return given
    if isinstance(given, Set | Mapping | bytes) or not isinstance(given, Iterable):
        raise WrongKindError(
            f"the values of {key} must be a list or a range, not {type_name(given)}"
        )
    # One more than the limit is enough to refuse an endless iterator.
    return list(map(as_value, itertools.islice(given, limits.COMBINATIONS.most + 1)))


def _parsed(text: str) -> Sequence[Value] | range:
    if match := _RANGE.fullmatch(text):
        low, high = (int(end.replace("_", "")) for end in match.groups())
        return range(low, high + 1)
    return [_literal(piece.strip()) for piece in _pieces(text)]


def _pieces(text: str) -> list[str]:
    """Splits at the commas that are outside quotes and brackets."""
    pieces, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token in "([") - (token in ")]")
        if token == "," and depth <= 0:
            pieces.append("")
        else:
            pieces[-1] += token
    return pieces


def _literal(text: str) -> Value:
    """Reads a number, a boolean, None or a list. Anything else is text, less any quotes."""
    if not text:
        raise FedcountError('a value is empty; write an empty text as ""')
    if text != ".." and _LIKE_A_RANGE.fullmatch(text):
        raise FedcountError(
            f"can't read {excerpt(text)}: a range stands alone and has two whole numbers, as 1..64"
        )
    if text[0] in "'\"" and len(text) > 1 and text[-1] == text[0]:
        return Value(text[1:-1], text[1:-1])
    if text in _BOOLEANS:
        return Value(_BOOLEANS[text], text)
    try:
        value = int(text) if text.isdecimal() else ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return Value(text, text)
    return Value(value if isinstance(value, int | float | list | tuple | None) else text, text)

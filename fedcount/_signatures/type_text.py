"""Parses a type as TFF prints it.

type   = primary { "*" | "@" place }
primary = dtype [ "[" dims "]" ] | "'" dtype "'(shape=None)" | label | "placement"
        | "<" [ field { "," field } ] ">" | "(" [ type ] "->" type ")"
        | "{" type "}" "@" place
field  = [ name "=" ] type
"""

import dataclasses
import re

from fedcount._core import dtypes, limits
from fedcount._core.errors import FedcountError, excerpt, suggestion
from fedcount._core.sources import Holder
from fedcount._core.tensor import PLACEMENTS
from fedcount._signatures import walk
from fedcount._signatures.walk import Branch, Leaf

# What a web page or a chat adds unseen: zero-width spaces and joiners, and marks of direction.
_UNSEEN = r"\s\u200b-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff"
_QUOTES = "'\"`‘’“”„"
_SPACE = re.compile(f"[{_UNSEEN}]*")
_WORD = re.compile(r"[^\W\d]\w*")
# No leading zeros: in `[10,000]`, someone meant ten thousand.
_DIMENSION = re.compile(r"(?:0|[1-9][0-9]{0,77})(?![0-9])|\?|None")
_COMMON_SHAPE = re.compile(r"\[([1-9][0-9]{0,17}(?:,[1-9][0-9]{0,17}){0,31})\]")
# TFF prints any name as it is. The "=" of "(shape=None)" ends none.
_NAME = re.compile(r"([^<>,=\n]+)=(?!\s*None\s*\))")
_NAME_THEN_BREAK = re.compile(r"([^<>,=\s(]+)\s+=")
_TYPE_THEN_MORE = re.compile(r"[{('\s]*(\w+)[\s\[*@}']")
_FOUND = re.compile(r"\w+|\S")
_QUOTE_PAIRS = ("''", '""', "``", "‘’", "’’", "“”", "””", "„“")
_CURLY_DTYPE = re.compile(r"[‘’](\w+)[‘’](?=\s*\()")
# `repr` spells out the line breaks of a formatted type. Elsewhere, a backslash is in a name.
_SPELLED_BREAK = re.compile(r"(?:(?<=[<,(])|^)(?:\\[rnt])+|(?:\\[rnt]){1,99}(?=[\s>)},]|$)")

_Node = Leaf | Branch


@dataclasses.dataclass(slots=True)
class _Open:
    """A bracket that is not closed yet."""

    bracket: str
    parts: list[tuple[str | None, _Node]]
    names: set[str]
    name: str | None = None
    in_result: bool = False


def holder(text: str, name: str) -> Holder:
    inventory = walk.Walk(lambda node: node).inventory(outline(text))
    return Holder(lambda: inventory, "str", name, type=text)


def outline(text: str) -> Leaf | Branch:
    """Returns the type as a tree, whose children can be gone through once."""
    limits.TEXT_BYTES.check(len(text))
    return _Parser(_as_printed(text)).parse()


def _as_printed(text: str) -> str:
    """Undoes what a notebook or an editor did to it. Every column stays where it was."""
    first, after = _SPACE.match(text).end(), _SPACE.match(text[::-1]).end()  # type: ignore[union-attr]
    last = len(text) - after - 1
    if first < last and text[first] + text[last] in _QUOTE_PAIRS:
        text = f"{text[:first]} {text[first + 1 : last]}"
    if "\\" in text:
        text = _SPELLED_BREAK.sub(lambda spelled: " " * len(spelled[0]), text)
    return text if text.isascii() else _CURLY_DTYPE.sub(r"'\1'", text)


def looks_like_a_type(text: str) -> bool:
    """Tells type text, even with a mistake in it, from a file's name."""
    start = re.sub(f"^[{_UNSEEN}{_QUOTES}]+", "", text)
    first_word = re.split(f"[{_UNSEEN}{_QUOTES}]*$|[{_UNSEEN}*@]", start[:100], maxsplit=1)[0]
    return _is_dtype(first_word) or bool(
        re.match(r"[<({]|\w+\s*(\[[^.]*$|['’]\s*\(|@\s*(?i:server|clients))", start)
    )


def _is_dtype(word: str) -> bool:
    return dtypes.name_of(word) in dtypes.BITS


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0
        self._stack: list[_Open] = []
        self._parts = self._leaves = 0
        self._move(0)

    def parse(self) -> _Node:
        while True:
            node = self._start()
            while node is not None:
                node = self._suffixes(node)
                if not self._stack:
                    if self._at < len(self._text):
                        raise self._expected("the end of the type")
                    return node
                node = self._add(node)

    def _start(self) -> _Node | None:
        """Reads a whole type with no brackets, or opens one and returns `None`."""
        self._count_part()
        if self._take("<"):
            if self._take(">"):
                return Branch(())
            self._read_name(self._open("<"))
        elif self._take("("):
            self._open("(").in_result = self._take("->")
        elif self._take("{"):
            self._open("{")
        else:
            return self._leaf()
        return None

    def _add(self, node: _Node) -> _Node | None:
        """Puts `node` in the innermost bracket, and returns that if it closes."""
        top = self._stack[-1]
        top.parts.append((top.name, node))
        if top.bracket == "<":
            if self._take(","):
                self._read_name(top)
                return None
            self._need(">", "',' or '>'")
            node = walk.struct(top.parts)
        elif top.bracket == "{":
            self._need("}")
            if not self._text.startswith("@", self._at):
                raise self._expected("'@' and a placement")
        elif not top.in_result:
            self._need("->")
            top.in_result = True
            return None
        else:
            self._need(")")
            node = walk.function(top.parts[0][1] if len(top.parts) == 2 else None, node)
        self._stack.pop()
        return node

    def _suffixes(self, node: _Node) -> _Node:
        depth = len(self._stack)
        while self._text.startswith(("*", "@"), self._at):
            self._count_part()
            depth += 1
            limits.TYPE_DEPTH.check(depth)
            if self._take("*"):
                node = walk.sequence(node)
                continue
            self._need("@")
            word = _WORD.match(self._text, self._at)
            placement = next((p for p in PLACEMENTS if word and word[0].lower() == p), None)
            if not word or not placement:
                raise self._expected("SERVER or CLIENTS")
            if isinstance(node, Branch) and node.placement:
                raise self._error("a type can have only one placement")
            self._move(word.end())
            node = walk.placed(node, placement)
        return node

    def _leaf(self) -> _Node:
        self._leaves += 1
        limits.TENSORS.check(self._leaves)
        quoted = self._take("'")
        word = _WORD.match(self._text, self._at)
        if not word:
            raise self._expected("a dtype" if quoted else "a type")
        self._move(word.end())
        dtype = word[0] if word[0] in dtypes.BITS else dtypes.name_of(word[0])
        if dtype not in dtypes.BITS:
            if quoted or self._text.startswith("[", self._at):
                self._at = word.start()
                raise self._expected("a dtype", suggestion(word[0], dtypes.BITS))
            return Branch(()) if word[0] == "placement" else Leaf(word[0], None)
        if not quoted:
            return Leaf(dtype, self._shape())
        for token in ("'", "(", "shape", "=", "None", ")"):
            self._need(token)
        return Leaf(dtype, None)

    def _shape(self) -> tuple[int | None, ...]:
        if common := _COMMON_SHAPE.match(self._text, self._at):
            self._move(common.end())
            return tuple(map(int, common[1].split(",")))
        if not self._take("[") or self._take("]"):
            return ()
        shape: list[int | None] = []
        while True:
            size = _DIMENSION.match(self._text, self._at)
            if not size:
                raise self._expected("a dimension (a whole number or '?')")
            shape.append(int(size[0]) if size[0].isdigit() else None)
            limits.RANK.check(len(shape))
            self._move(size.end())
            if not self._take(","):
                self._need("]", "',' or ']'")
                return tuple(shape)

    def _read_name(self, top: _Open) -> None:
        top.name = None
        match = _NAME.match(self._text, self._at) or _NAME_THEN_BREAK.match(self._text, self._at)
        if not match:
            return
        name = match[1].strip()
        # In `<int32 b=int32>` a comma is missing: "int32 b" is no name.
        first = _TYPE_THEN_MORE.match(name)
        if first and _is_dtype(first[1]):
            return
        if name in top.names:
            raise self._error(f"the name {excerpt(name)} is used twice in one struct")
        top.names.add(name)
        top.name = name
        self._move(match.end())

    def _open(self, bracket: str) -> _Open:
        self._stack.append(_Open(bracket, [], set()))
        limits.TYPE_DEPTH.check(len(self._stack))
        return self._stack[-1]

    def _count_part(self) -> None:
        self._parts += 1
        limits.TYPE_PARTS.check(self._parts)

    def _move(self, to: int) -> None:
        self._at = _SPACE.match(self._text, to).end()  # type: ignore[union-attr]

    def _take(self, token: str) -> bool:
        if not self._text.startswith(token, self._at):
            return False
        self._move(self._at + len(token))
        return True

    def _need(self, token: str, expected: str = "") -> None:
        if not self._take(token):
            raise self._expected(expected or repr(token))

    def _expected(self, what: str, advice: str = "") -> FedcountError:
        found = _FOUND.match(self._text, self._at)
        seen = excerpt(found[0]) if found else "the end of the text"
        return self._error(f"expected {what}, found {seen}{advice}")

    def _error(self, message: str) -> FedcountError:
        at = min(self._at, len(self._text.rstrip()))
        line = self._text.count("\n", 0, at) + 1
        column = at - self._text.rfind("\n", 0, at)
        return FedcountError(f"type text, line {line}, column {column}: {message}")

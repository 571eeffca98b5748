"""Text from users: decoding it as they saved it, and showing it harmlessly."""

import json
import unicodedata
from typing import Any

from fedcount._core.errors import FedcountError, damaged, excerpt

_REORDERING = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\ufffe\uffff")


def decode(data: bytes) -> str:
    """Decodes UTF-8, UTF-16 or UTF-32, and makes every line end in a newline alone."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise FedcountError(
            f"line {line}: byte {error.start} is not {error.encoding.upper()};"
            " save the text with the encoding UTF-8"
        ) from None
    text = text.lstrip("\ufeff").removesuffix("\x1a")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def json_object(text: str | bytes, what: str) -> dict[str, Any]:
    """Parses a JSON object that has no key twice. `what` names it in an error."""
    try:
        value = json.loads(
            decode(text) if isinstance(text, bytes) else text, object_pairs_hook=_once_each
        )
    except RecursionError:
        raise FedcountError(f"{what} is nested too deeply") from None
    except ValueError as error:
        raise damaged(f"{what} is not valid JSON ({error})") from None
    if not isinstance(value, dict):
        raise FedcountError(f"{what} must be a JSON object, not {excerpt(value)}")
    return value


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        raise ValueError("it has a key twice")
    return result


def visible(text: str) -> str:
    """Spells out control characters, so that a name can't drive a terminal."""
    if text.isprintable():
        return text
    return "".join(
        character.encode("unicode_escape").decode()
        if unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp") or character in _REORDERING
        else character
        for character in text
    )

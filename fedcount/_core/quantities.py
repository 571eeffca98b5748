"""Reads sizes, rates, counts and percentages as people type them."""

import math
import re
import unicodedata
from fractions import Fraction

from fedcount._core.errors import FedcountError, WrongKindError, excerpt, type_name

_PREFIXES = {"": 1}
for _power, (_letter, _decimal, _binary) in enumerate(
    [("k", "kilo", "kibi"), ("m", "mega", "mebi"), ("g", "giga", "gibi"), ("t", "tera", "tebi")],
    start=1,
):
    _PREFIXES |= dict.fromkeys((_letter, _decimal), 1000**_power)
    _PREFIXES |= dict.fromkeys((f"{_letter}i", _binary), 1024**_power)

_QUANTITY = re.compile(r"([-+]?[0-9.][0-9_,.' ]*(?:[eE][-+]?[0-9]{1,2})?) ?(.*)")
_PLAIN = re.compile(r"\+?(?:[0-9]+(?:_[0-9]+)*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
# One comma may be a decimal mark. Two, or one before a point, can only group.
_GROUPED = re.compile(
    r"[1-9][0-9]{0,2}(?:(?:,[0-9]{3}){2,}|,[0-9]{3}(?=\.)|(?:[ '][0-9]{3})+)(?:\.[0-9]+)?"
)
_UNIT = re.compile(r"([a-z]*?)-? ?(bytes?|bits?|b)", re.IGNORECASE | re.ASCII)
_PER_SECOND = re.compile(r"(.*?) ?(/ ?s(?:ec|econd)?|ps)", re.IGNORECASE)


def parse_size(value: object) -> int:
    """Returns whole bytes, of a number of bytes or of text such as "1.5 MiB"."""
    if not isinstance(value, str):
        return _whole(value, 'a number of bytes, or text such as "2 MB"')
    number, unit = _split(value, "a size, such as 2 MB")
    if not unit and number.denominator != 1:
        raise FedcountError(f"{excerpt(value)} is no whole number of bytes; add a unit, such as MB")
    return math.floor(number * _unit_bytes(unit, value) if unit else number)


def parse_count(value: object) -> int:
    if not isinstance(value, str):
        return _whole(value, "a whole number")
    number, unit = _split(value, "a whole number")
    if unit or number.denominator != 1:
        raise FedcountError(f"{excerpt(value)} is not a whole number, such as 2_000_000")
    return int(number)


def parse_rate(text: str) -> Fraction:
    """Returns bytes a second, of text such as "10Mbit/s", "10 Mbps" or "1 MB/s"."""
    example = "a rate, such as 10Mbit/s or 1 MB/s"
    number, unit = _split(text, example)
    match = _PER_SECOND.fullmatch(unit)
    if not match or not match[1]:
        raise FedcountError(f"{excerpt(text)} is not {example}")
    size = match[1]
    if size.endswith("b"):
        if match[2].lower() != "ps":
            raise _bits_or_bytes(text, size[:-1], "/s")
        size += "it"
    if not number:
        raise FedcountError(f"{excerpt(text)}: a rate must be more than 0")
    return number * _unit_bytes(size, text)


def parse_percent(value: object) -> Fraction:
    if isinstance(value, str):
        number, unit = _split(value, 'a percentage, such as "5%"')
        if unit == "%":
            return number / 100
    raise FedcountError(
        f'{excerpt(value)} could be a fraction or a percentage; write it with its sign, as "5%",'
        ' or give a size with its unit, as "100 kB"'
    )


def parse_growth(value: object) -> Fraction | int:
    """Returns a share, of a percentage; or bytes, of a size with its unit."""
    if isinstance(value, str):
        _, unit = _split(value, 'a percentage or a size, such as "5%" or "100 kB"')
        if unit and unit != "%":
            return parse_size(value)
    return parse_percent(value)


def _whole(value: object, expected: str) -> int:
    if isinstance(value, bool) or not (isinstance(value, float) or hasattr(value, "__index__")):
        raise WrongKindError(f"expected {expected}, not {type_name(value)}")
    if isinstance(value, float) and not value.is_integer():
        raise FedcountError(f"expected {expected}, not {value}")
    number: int = int(value)
    if not 0 <= number < 10**100:
        raise FedcountError("the number is negative" if number < 0 else "the number is too large")
    return number


def _split(text: str, expected: str) -> tuple[Fraction, str]:
    # NFKC turns no-break spaces and full-width digits into the plain ones.
    clean = " ".join(unicodedata.normalize("NFKC", text[:200]).split())
    match = _QUANTITY.fullmatch(clean) if len(clean) <= 60 and len(text) <= 200 else None
    # It would also turn the power in 10⁷ into a plain digit.
    if not match or any(unicodedata.category(character) == "No" for character in text):
        raise FedcountError(f"{excerpt(text)} is not {expected}")
    digits = match[1].strip()
    if digits.startswith("-"):
        raise FedcountError(f"{excerpt(text)} is negative")
    if not (_PLAIN.fullmatch(digits) or _GROUPED.fullmatch(digits)):
        if "," in digits:
            raise FedcountError(
                f"{excerpt(text)} is ambiguous: the comma may mark decimals or thousands;"
                " write 1.5 for the one and 1500 or 1_500 for the other"
            )
        raise FedcountError(f"{excerpt(text)} is not {expected}")
    return Fraction(re.sub("[_,' ]", "", digits)), match[2]


def _unit_bytes(unit: str, text: str) -> Fraction:
    if unit.lower() in _PREFIXES:
        raise FedcountError(
            f"{excerpt(text)} is ambiguous: {unit} has no unit;"
            f" write {unit}B for bytes or {unit}bit for bits"
        )
    match = _UNIT.fullmatch(unit)
    if not match or match[1].lower() not in _PREFIXES:
        raise FedcountError(
            f"{excerpt(text)} has the unknown unit {excerpt(unit)};"
            " use B, kB, MB, GB, KiB, MiB, GiB, or bit in place of B"
        )
    prefix, base = match.groups()
    # "mb" is someone who skips the shift key. "Mb" may really be megabits.
    if base == "b" and not prefix.islower():
        raise _bits_or_bytes(text, prefix, "")
    return Fraction(_PREFIXES[prefix.lower()], 8 if "bit" in base.lower() else 1)


def _bits_or_bytes(text: str, prefix: str, suffix: str) -> FedcountError:
    return FedcountError(
        f"{excerpt(text)} is ambiguous: {prefix}b may mean bits or bytes;"
        f" write {prefix}B{suffix} for bytes or {prefix}bit{suffix} for bits"
    )

"""Writes numbers for people."""

BYTE_UNITS = ("B", "kB", "MB", "GB", "TB", "PB")
_BIT_UNITS = ("bit", "Kibit", "Mibit", "Gibit", "Tibit", "Pibit")
_TIME_UNITS = ((86_400, "days"), (3600, "h"), (60, "min"), (1, "s"))


def bound(text: str, exact: bool) -> str:
    return text if exact else f"≥ {text}"


def count(number: int | None, exact: bool = True) -> str:
    return "?" if number is None else bound(f"{number:,}", exact)


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def width(bits: float | None) -> str:
    """Writes the width of an element, as "1 bit" or "1.58 bits"."""
    return f"{bare_width(bits)} bit{'' if bits == 1 else 's'}"


def bare_width(bits: float | None) -> str:
    """Writes the width of an element with no unit, as "20" or "1.58"."""
    return f"{bits:.4g}" if isinstance(bits, float) else count(bits)


def secure_at(bits: float | None) -> str:
    """Writes the width of a secure sum, as "secure at 20 bits"."""
    return f"secure at {width(bits)}"


def size(amount: int | None, exact: bool = True) -> str:
    """Writes bytes in powers of 1000, as "6.65 MB"."""
    return "?" if amount is None else _scaled(amount, 1000, BYTE_UNITS, exact)


def binary_bits(amount: int, exact: bool = True) -> str:
    """Writes bytes as bits in powers of 1024, as TFF's sizing executor did."""
    return _scaled(amount * 8, 1024, _BIT_UNITS, exact)


def _scaled(amount: int, step: int, names: tuple[str, ...], exact: bool) -> str:
    if amount < step:
        return bound(f"{amount} {names[0]}", exact)
    for power in range(1, len(names)):
        # A lower bound rounds down, or it would no longer be one.
        half = step**power // 2 if exact else 0
        hundredths = (amount * 100 + half) // step**power
        if hundredths < step * 100:
            break
    return bound(f"{hundredths // 100:,}.{hundredths % 100:02} {names[power]}", exact)


def share(part: int | None, whole: int) -> str:
    """Writes a percentage, which is 0% or 100% only if it truly is."""
    if part is None:
        return "?"
    if not whole:
        return "-"
    if part in (0, whole):
        return "100%" if part else "0%"
    text = f"{100 * part / whole:.1f}%"
    return {"0.0%": "<0.1%", "100.0%": ">99.9%"}.get(text, text)


def duration(seconds: float, exact: bool = True) -> str:
    for length, name in _TIME_UNITS:
        if seconds >= (2 * length if length > 1 else 1):
            return bound(f"{seconds / length:,.2f} {name}", exact)
    return bound(f"{seconds * 1000:.3g} ms", exact)

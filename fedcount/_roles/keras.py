"""What holds for Keras's quantized layers, live or in a file."""

from fedcount._core.errors import some

_UNPACKED = ("int8", "float8")


def packing_warnings(modes: dict[str, str | None]) -> list[str]:
    """Warns of the layers whose kernels are or may be packed, given each one's mode if known."""
    stored = "they count as stored, as Keras counts them, and not as the weights that they hold"
    warnings = []
    if packed := [name for name, mode in modes.items() if mode and mode not in _UNPACKED]:
        warnings.append(f"the weights of {some(packed)} are packed several to a byte; {stored}")
    if unsaid := [name for name, mode in modes.items() if not mode]:
        warnings.append(f"the 8-bit weights of {some(unsaid)} may be packed; {stored}")
    return warnings

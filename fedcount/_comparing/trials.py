"""What a sweep adds to a comparison: each entry's settings, the failures, and what fits."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from fedcount._core import units
from fedcount._limits.results import Figure, Verdict
from fedcount._limits.table import Limit


class StatedLimit(NamedTuple):
    """A limit of a sweep, with its bound. `qualifier` is "packed", "on the wire" or nothing."""

    limit: Limit
    bound: int
    qualifier: str = ""

    @property
    def key(self) -> str:
        return self.limit.key

    @property
    def title(self) -> str:
        """The heading of its figure, as "client total, packed"."""
        name = self.key.removeprefix("max_").replace("_", " ")
        return f"{name}, {self.qualifier}" if self.qualifier else name

    def in_words(self) -> str:
        """Writes it as "2.00 MB packed up"."""
        bound = (units.size if self.limit.unit == "bytes" else units.count)(self.bound)
        return " ".join(filter(None, (bound, self.qualifier, self.limit.after_size)))


class Trial(NamedTuple):
    """One combination of settings.

    Attributes:
      error: Why it failed, with none of the program's arguments or output, so fit to be stored.
      details: The lines of the whole error, which are only for a terminal.
      verdict: Of all the limits together, or `None` where there is no limit.
      figures: Its figure under each limit, unless it failed.
    """

    name: str
    settings: Mapping[str, Any]
    error: str | None = None
    details: tuple[str, ...] = ()
    verdict: Verdict | None = None
    figures: tuple[Figure, ...] = ()

    @property
    def fits(self) -> bool | None:
        return None if self.verdict is None else self.verdict is Verdict.HELD

    def to_dict(self) -> dict[str, Any]:
        """Returns the keys that an entry's JSON gets from here."""
        settings = {key: plain(value) for key, value in self.settings.items()}
        if self.verdict is None:
            return {"settings": settings, "error": self.error}
        outcome = {"fits": self.fits, "error": self.error, "verdict": self.verdict.value}
        return {"settings": settings, **outcome}


class Swept(NamedTuple):
    """A sweep's outcome. Each trial that has no error is an entry of the comparison.

    Attributes:
      largest: The trial with the largest settings that fit.
      findings: What was found about the limits, in sentences.
      refusal: Why a search has no answer, where that isn't that nothing fits.
    """

    trials: tuple[Trial, ...] = ()
    limits: tuple[StatedLimit, ...] = ()
    largest: Trial | None = None
    findings: tuple[str, ...] = ()
    refusal: str | None = None
    warnings: tuple[str, ...] = ()

    @property
    def keys(self) -> list[str]:
        return list(self.trials[0].settings) if self.trials else []

    @property
    def varying(self) -> list[str]:
        """The keys that have several values, or all of them if none has."""
        several = (k for k in self.keys if len({text_of(t.settings[k]) for t in self.trials}) > 1)
        return list(several) or self.keys

    def to_dict(self) -> dict[str, Any]:
        """Returns the keys that a comparison's JSON gets from here."""
        if not self.limits:
            return {}
        return {
            "limits": {limit.key: limit.bound for limit in self.limits},
            "largest": self.largest and self.largest.to_dict()["settings"],
            "refusal": self.refusal,
        }


def plain(value: object) -> Any:
    """Returns a setting's value as JSON can hold it. Any other object gives its name."""
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, str | int | float | None):
        return value
    return str(getattr(value, "__name__", value))


def text_of(value: object) -> str:
    """Returns a setting's value as the command takes it."""
    return str(value).lower() if isinstance(value, bool) else str(plain(value))


def is_number(value: object) -> bool:
    return type(value) in (int, float) and math.isfinite(value)  # type: ignore[arg-type]

"""What a sweep adds to a comparison: each entry's settings, the failures, and what fits."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from fedcount._comparing import figures
from fedcount._comparing.figures import Figure, Sender
from fedcount._core import units
from fedcount._core.traffic import Scale, Scope


class SizeLimit(NamedTuple):
    """At most `most` bytes of the figure `key`, which is of one client's round or of `scope`."""

    option: str
    most: int
    key: str
    scope: Scope | None

    def figure(self, value: Sender, scale: Scale) -> Figure | None:
        found = figures.in_scope(value, self.scope, scale)
        return found[self.key] if found else None

    def in_words(self) -> str:
        size = units.size(self.most) + (" packed" if self.key.startswith("packed") else "")
        return f"{size} in the whole run" if self.scope else f"{size} {self.option[len('max_') :]}"


class Trial(NamedTuple):
    """One combination of settings. `fits` is `None` where there is no limit."""

    name: str
    settings: Mapping[str, Any]
    error: str | None = None
    fits: bool | None = None

    def to_dict(self) -> dict[str, Any]:
        """Returns the keys that an entry's JSON gets from here."""
        settings = {key: plain(value) for key, value in self.settings.items()}
        fits = {} if self.fits is None else {"fits": self.fits}
        return {"settings": settings, **fits, "error": self.error}


class Swept(NamedTuple):
    """A sweep's outcome. Each trial that has no error is an entry of the comparison.

    Attributes:
      largest: The trial with the largest settings that fit.
      findings: What was found about the limits, in sentences.
      refusal: Why a search has no answer, where that isn't that nothing fits.
    """

    trials: tuple[Trial, ...] = ()
    limits: tuple[SizeLimit, ...] = ()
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
            "limits": {limit.option: limit.most for limit in self.limits},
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
    return str(value).lower() if isinstance(value, bool) else str(plain(value))


def is_number(value: object) -> bool:
    return type(value) in (int, float) and math.isfinite(value)  # type: ignore[arg-type]

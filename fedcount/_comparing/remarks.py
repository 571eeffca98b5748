"""Says each thing once about a comparison, however many of its rows it holds for."""

import re
from collections.abc import Iterable

from fedcount._comparing.comparison import Comparison, runs_in, swept, warnings_by_name
from fedcount._core import units
from fedcount._core.run import provenance

_FIGURE = re.compile(r"\d[\d.,]*( [kMGTP]?B\b)?")


def warnings_of(comparison: Comparison) -> list[str]:
    """Returns each warning once, after the names of the entries that have it.

    Advice that differs only in its figures stands once too.
    """
    advice = {text for run in runs_in(comparison).values() for text in provenance(run).advice}
    alike: dict[str, list[tuple[str, str]]] = {}
    for name, text in warnings_by_name(comparison):
        alike.setdefault(_FIGURE.sub("", text) if text in advice else text, []).append((name, text))
    lines = []
    for (name, text), *others in alike.values():
        if all(other == text for _, other in others):
            lines.append(f"{_names_in_words(comparison, [name, *dict(others)])}: {text}")
        else:
            lines.append(f"{name}: {text}; likewise for {units.plural(len(others), 'other row')}")
    return [*lines, *swept(comparison).warnings]


def by_text(comparison: Comparison, remarks: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Returns, for each text among (name, text) pairs, the rows that it is about, in words."""
    names: dict[str, list[str]] = {}
    for name, text in remarks:
        names.setdefault(text, []).append(name)
    return {text: _names_in_words(comparison, found) for text, found in names.items()}


def _names_in_words(comparison: Comparison, names: list[str]) -> str:
    if len(names) == len(swept(comparison).trials or comparison.entries) > 1:
        return "every row"
    if len(names) > 1 and names == list(comparison.entries):
        return "every row that ran"
    # A sweep's own names have commas in them.
    return ("; " if any("," in name for name in names) else ", ").join(names)

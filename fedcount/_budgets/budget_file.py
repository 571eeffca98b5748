"""Finds and reads `fedcount.toml` or `pyproject.toml`."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fedcount._core import toml_files
from fedcount._core.errors import (
    FedcountError,
    WrongKindError,
    excerpt,
    naming,
    suggestion,
    type_name,
)
from fedcount._limits import budget

_NAMES = ("fedcount.toml", "pyproject.toml")
_TEXT_KEYS = ("name", "source", "app", "value_type", "model", "baseline", "python")


def _texts(value: object) -> object:
    if not isinstance(value, str | list):
        raise WrongKindError(f"expected a text or a list of texts, not {type_name(value)}")
    return value


# The options of `rehearse`. It checks those that are only passed on.
_OF_AN_APP: dict[str, budget.Parser] = {
    **dict.fromkeys(("nodes", "stop_after", "run"), budget.positive),
    **dict.fromkeys(("args", "client", "loaders", "stubs"), _texts),
    **dict.fromkeys(("run_config", "node_config", "timeout"), lambda value: value),
    **dict.fromkeys(("data", "in_place"), budget.flag),
}


@dataclasses.dataclass(frozen=True)
class Entry:
    """One budget. `rehearsal` has the options of an app, and is `None` for any other source."""

    name: str
    source: str
    budget: budget.Budget
    value_type: str | None
    baseline: str | None
    model: str | None
    python: str | None
    rehearsal: dict[str, Any] | None


def nearest(start: Path) -> tuple[Path, list[str]]:
    """Returns the nearest budget file, and any warnings.

    A `pyproject.toml` with no budgets is passed over.
    """
    for folder in (start, *start.parents):
        own, shared = (folder / name for name in _NAMES)
        is_shared = shared.is_file() and _section(shared) is not None
        if own.is_file():
            passed_over = f"the budgets in {shared} are not checked, as {own.name} comes first"
            return own, [passed_over] if is_shared else []
        if is_shared:
            return shared, []
    raise FedcountError(
        "no budgets found: there is no fedcount.toml, and no pyproject.toml with"
        " [[tool.fedcount.budget]], here or in a folder above"
    )


def load(path: Path) -> list[Entry]:
    """Returns the file's budgets, checked. It reads and runs no source."""
    section = _section(path) or {}
    with naming(path):
        _check_keys(section, ["budget"])
        tables = section.get("budget")
        if not tables:
            raise FedcountError(
                "no budgets found; add [[budget]], or in pyproject.toml [[tool.fedcount.budget]]"
            )
        if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            raise FedcountError("a budget's heading needs double brackets, as in [[budget]]")
        return [_entry(table, number) for number, table in enumerate(tables, start=1)]


def _section(path: Path) -> dict[str, Any] | None:
    """Returns the table that holds the budgets, or `None` for a pyproject.toml with none."""
    with naming(path):
        document = toml_files.read(path)
        tool = document.get("tool")
        section = tool.get("fedcount") if isinstance(tool, dict) else None
        if not isinstance(section, dict | None):
            raise FedcountError("tool.fedcount must be a table")
        if section is None and path.name != "pyproject.toml":
            return document
        if "budget" in document and section is not None:
            raise FedcountError("it has both [[budget]] and [[tool.fedcount.budget]]; keep to one")
        if stray := next(_stray_headings(document, section), None):
            raise FedcountError(
                f"{stray} would not be checked; here a budget's heading is [[tool.fedcount.budget]]"
            )
        return section


def _stray_headings(document: dict[str, Any], section: object) -> Iterator[str]:
    """Yields the heading of each table outside `section` that was meant for a budget.

    It is known by its keys, since a heading can be mistyped in any way. Other tools have keys such
    as `source` and `secure` too, so a single table must also be named somewhat like a budget.
    """
    pending: list[tuple[tuple[str, ...], Any]] = [((), document)]
    while pending:
        keys, value = pending.pop()
        is_array = isinstance(value, list)
        for table in value if is_array else [value]:
            if not isinstance(table, dict) or table is section:
                continue
            is_named = any(suggestion(key.lower(), ["fedcount", "budget"]) for key in keys)
            signs = is_array or is_named, table.keys() & {"source", "app"}
            if keys == ("budget",) or (all(signs) and table.keys() & set(budget.LIMIT_KEYS)):
                yield f"[[{'.'.join(keys)}]]" if is_array else f"[{'.'.join(keys)}]"
            pending += [((*keys, key), inner) for key, inner in table.items()]


def _entry(table: dict[str, Any], number: int) -> Entry:
    with naming(f"budget {excerpt(table['name']) if 'name' in table else number}"):
        _check_keys(table, [*_TEXT_KEYS, *_OF_AN_APP, *budget.KEYS])
        for key in _TEXT_KEYS:
            if key in table and (
                not isinstance(table[key], str) or table[key].strip() in ("", "-")
            ):
                raise FedcountError(f"{key} must be a name in quotes, not {excerpt(table[key])}")
        _check_source(table)
        try:
            limits = budget.parse_to_check(table)
            options = budget.parsed(table, _OF_AN_APP)
        except WrongKindError as error:
            raise FedcountError(str(error)) from None
    source = table.get("source") or table["app"]
    return Entry(
        table.get("name", source),
        source,
        limits,
        table.get("value_type"),
        table.get("baseline"),
        table.get("model"),
        table.get("python"),
        options | {"rounds": limits.rounds} if "app" in table else None,
    )


def _check_source(table: dict[str, Any]) -> None:
    if "source" in table and "app" in table:
        raise FedcountError("it has both a source and an app; keep to one")
    if "app" in table:
        if "clients" in table:
            raise FedcountError("an app's clients are its nodes; set nodes")
        if "value_type" in table:
            raise FedcountError("value_type doesn't apply to an app")
    elif "source" not in table:
        raise FedcountError("it has no source, and no app")
    elif options := [key for key in _OF_AN_APP if key in table]:
        raise FedcountError(f"{options[0]} is only for a program; name it with app")


def _check_keys(table: dict[str, Any], known: list[str]) -> None:
    for key in table:
        if key not in known:
            advice = suggestion(key, known) or f"; the keys are {', '.join(known)}"
            raise FedcountError(f"unknown key {excerpt(key)}{advice}")

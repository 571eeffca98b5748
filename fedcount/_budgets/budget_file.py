"""Finds and reads `fedcount.toml` or `pyproject.toml`."""

import dataclasses
from pathlib import Path
from typing import Any

from fedcount._budgets import budget
from fedcount._core import assumptions, toml_files
from fedcount._core.errors import FedcountError, WrongKindError, excerpt, naming, suggestion

_NAMES = ("fedcount.toml", "pyproject.toml")
_TEXT_KEYS = ("name", "source", "app", "value_type", "model", "baseline")
# The options of `rehearse`, which checks the ones that pass here as they are.
_OF_AN_APP: dict[str, budget.Parser] = {
    "nodes": budget.positive,
    "stop_after": budget.positive,
    "data": budget.flag,
    **dict.fromkeys(("run_config", "node_config", "loaders"), lambda value: value),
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
    assume: dict[str, Any] | None
    rehearsal: dict[str, Any] | None


def nearest(start: Path) -> tuple[Path, list[str]]:
    """Returns the file, and any warnings. A `pyproject.toml` with no budgets is passed over."""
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
    with naming(path):
        document = toml_files.read(path)
        tool = document.get("tool")
        section = tool.get("fedcount") if isinstance(tool, dict) else None
        if section is None and path.name == "pyproject.toml" and "budget" in document:
            raise FedcountError("in pyproject.toml, a budget's heading is [[tool.fedcount.budget]]")
        if section is None:
            return None if path.name == "pyproject.toml" else document
        if not isinstance(section, dict):
            raise FedcountError("tool.fedcount must be a table")
        if "budget" in document:
            raise FedcountError("it has both [[budget]] and [[tool.fedcount.budget]]; keep to one")
        return section


def _entry(table: dict[str, Any], number: int) -> Entry:
    with naming(f"budget {excerpt(table['name']) if 'name' in table else number}"):
        _check_keys(table, [*_TEXT_KEYS, "assume", *_OF_AN_APP, *budget.SETTINGS])
        for key in _TEXT_KEYS:
            if key in table and (
                not isinstance(table[key], str) or table[key].strip() in ("", "-")
            ):
                raise FedcountError(f"{key} must be a name in quotes, not {excerpt(table[key])}")
        _check_source(table)
        try:
            limits = budget.parse(table)
            assume = budget.parsed(table, {"assume": assumptions.checked}).get("assume")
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
        assume,
        options | {"rounds": limits.rounds} if "app" in table else None,
    )


def _check_source(table: dict[str, Any]) -> None:
    if "source" in table and "app" in table:
        raise FedcountError("it has both a source and an app; keep to one")
    if "app" in table:
        if "clients" in table:
            raise FedcountError("an app's clients are its nodes; set nodes")
        if keys := [key for key in ("value_type", "model", "assume") if key in table]:
            raise FedcountError(f"{keys[0]} doesn't apply to an app")
    elif "source" not in table:
        raise FedcountError("it has no source, and no app")
    elif options := [key for key in _OF_AN_APP if key in table]:
        raise FedcountError(f"{options[0]} is only for a Flower app; name its folder with app")


def _check_keys(table: dict[str, Any], known: list[str]) -> None:
    for key in table:
        if key not in known:
            advice = suggestion(key, known) or f"; the keys are {', '.join(known)}"
            raise FedcountError(f"unknown key {excerpt(key)}{advice}")

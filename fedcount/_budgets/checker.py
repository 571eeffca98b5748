"""Checks the budgets of one file. A source that several of them name is read once."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path

from fedcount import _api
from fedcount._budgets import checks
from fedcount._budgets.budget_file import Entry
from fedcount._budgets.parts import Value
from fedcount._budgets.updating import NewBaselines
from fedcount._core import paths
from fedcount._core.errors import FedcountError, WrongKindError, excerpt, naming
from fedcount._core.payload import Payload
from fedcount._core.results import Outcome
from fedcount._core.sources import Source
from fedcount._sources import resolve, value_types


class Checker:
    """`progress` is told the round and the messages so far, while an app is rehearsed."""

    def __init__(self, path: Path, progress: Callable[[int, int], None]) -> None:
        self._path, self._progress = path, progress
        self._sources: dict[str, Source] = {}
        self._runs: dict[Hashable, Value] = {}
        self._value_of = functools.cache(_value_of)

    def check(self, entry: Entry) -> Outcome:
        with self._naming(entry):
            baseline = None if entry.baseline is None else self._baseline(entry)
            return checks.check(entry.name, self._value(entry), entry.budget, baseline)

    def update(self, entries: list[Entry], new: NewBaselines) -> list[Outcome]:
        """Checks each budget with its source as its baseline, and adds that baseline to `new`.

        Only a baseline in a .json file is replaced, and never by figures that can't be proved.
        """
        named = (text for one in entries for text in (one.source, one.model, one.value_type))
        sources = {self._beside(text).resolve() for text in named if text}
        files = {
            entry.baseline: path
            for entry in entries
            if (path := self._beside(entry.baseline or "")).suffix.lower() == ".json"
            if entry.baseline and path.resolve() not in sources
        }
        if not files:
            raise FedcountError(
                f"{self._path}: there is nothing to update, as no budget has a .json file of its"
                ' own for a baseline; add baseline = "NAME.json" and max_growth = "5%" to one'
            )
        for path in files.values():
            new.check_can_write(path)
        outcomes = []
        for entry in entries:
            if entry.baseline in files:
                outcome, note = self._updated(entry, files[entry.baseline], new)
            else:
                outcome, note = self.check(entry), "was left as it is, as it is no stored baseline"
            told = [f"the baseline {entry.baseline} {note}"] if entry.baseline else []
            outcomes.append(dataclasses.replace(outcome, notes=(*outcome.notes, *told)))
        return outcomes

    def _updated(self, entry: Entry, path: Path, new: NewBaselines) -> tuple[Outcome, str]:
        with self._naming(entry):
            value = self._value(entry)
            outcome = checks.check(entry.name, value, entry.budget, value)
            if not all(one.passed for one in outcome.results if one.baseline is not None):
                return outcome, "was not written, as its figures can't be proved"
            new.add(path, entry.name, value)
            return outcome, "was written"

    @contextlib.contextmanager
    def _naming(self, entry: Entry) -> Iterator[None]:
        with naming(self._path), naming(f"budget {excerpt(entry.name)}"):
            try:
                yield
            except WrongKindError as error:
                raise FedcountError(str(error)) from None

    def _source(self, text: str) -> Source:
        text, folder = _portable(text), self._path.parent
        key = str(folder / text)
        if key not in self._sources:
            self._sources[key] = resolve.command_line(text, folder)
        return self._sources[key]

    def _value(self, entry: Entry) -> Value:
        if entry.rehearsal is not None:
            return self._run(entry)
        value_type = None if entry.value_type is None else self._source(entry.value_type)
        value = self._value_of(self._source(entry.source), value_type)
        if entry.model is None and entry.assume is None:
            return value
        if not isinstance(value, Payload):
            raise FedcountError("model and assume apply only to a round")
        model = None if entry.model is None else self._source(entry.model)
        return _api.payload(value, model=model, assume=entry.assume)

    def _baseline(self, entry: Entry) -> Value:
        """What is assumed of the source is assumed of a baseline that leaves it unknown."""
        text = entry.baseline or ""
        if text.lower().endswith(".json") and not self._beside(text).exists():
            raise FedcountError(f"{text}: no such file; `fedcount check --update` writes it")
        value = self._value_of(self._source(text), None)
        if not entry.assume or not isinstance(value, Payload):
            return value
        unknown = [t.path for t in (*value.down, *value.up) if t.elements is None]
        applies = {g: n for g, n in entry.assume.items() if any(map(paths.matcher([g]), unknown))}
        return _api.payload(value, assume=applies)

    def _run(self, entry: Entry) -> Value:
        options = dict(entry.rehearsal or {})
        for name in ("run_config", "node_config"):
            if isinstance(config := options.get(name), str) and config.endswith(".toml"):
                options[name] = str(self._beside(config))
        if "python" in options:
            options["python"] = _local(options["python"])
        key = (self._beside(entry.source), entry.model, repr(sorted(options.items())))
        if key not in self._runs:
            from fedcount._sources import programs

            self._runs[key] = programs.rehearse(
                _local(entry.source),
                folder=self._path.parent,
                model=entry.model and self._source(entry.model),
                to_planned=True,
                progress=self._progress,
                **options,
            )
        return self._runs[key]

    def _beside(self, path: str) -> Path:
        return self._path.parent / _local(path)


def _value_of(source: Source, value_type: Source | None) -> Value:
    return value_types.applied(source, value_type).value()


def _local(path: str) -> str:
    return os.path.expanduser(_portable(path))


def _portable(source: str) -> str:
    """A path written on Windows has backslashes."""
    return source if source.lstrip().startswith(("<", "(", "{")) else source.replace("\\", "/")

"""Checks the budgets of one file. A source that several of them name is read once."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path

from fedcount._budgets import checks
from fedcount._budgets.budget_file import Entry
from fedcount._budgets.updating import NewBaselines
from fedcount._core import adjusting
from fedcount._core.errors import FedcountError, WrongKindError, excerpt, naming
from fedcount._core.run import Run
from fedcount._core.sources import Source
from fedcount._limits.results import Outcome
from fedcount._limits.subject import Value
from fedcount._sources import resolve, value_types


class Checker:
    """Checks budgets, with paths relative to the file at `path`.

    `progress` is told the round and the messages so far, while an app is rehearsed.
    """

    def __init__(self, path: Path, progress: Callable[[int, int], None]) -> None:
        self._path, self._progress = path, progress
        self._sources: dict[Hashable, Source] = {}
        self._runs: dict[Hashable, Run] = {}
        self._value_of = functools.cache(_value_of)
        self._interpreter = functools.cache(lambda python: resolve.interpreter(python, path.parent))

    def check(self, entry: Entry) -> Outcome:
        """Returns the judged limits of one budget."""
        with self._naming(entry):
            baseline = None if entry.baseline is None else self._baseline(entry)
            value, is_own = self._value(entry), self._is_own_baseline(entry)
            outcome = checks.check(value, entry.budget, baseline, is_own_baseline=is_own)
        return dataclasses.replace(outcome, name=entry.name)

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
            told = f"the baseline {entry.baseline} {note}"
            outcomes.append(outcome.with_note(told) if entry.baseline else outcome)
        return outcomes

    def _updated(self, entry: Entry, path: Path, new: NewBaselines) -> tuple[Outcome, str]:
        """Returns the budget's outcome against its own source, and what became of its baseline."""
        with self._naming(entry):
            value = self._value(entry)
            outcome = dataclasses.replace(checks.check(value, entry.budget, value), name=entry.name)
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

    def _source(self, text: str, entry: Entry) -> Source:
        """Returns a SOURCE of `entry`. An app's `python` is only for the app itself."""
        text, folder = _portable(text), self._path.parent
        python = _local(entry.python) if entry.python and entry.rehearsal is None else None
        key = (str(folder / text), python)
        if key not in self._sources:
            self._sources[key] = resolve.command_line(text, folder, self._interpreter(python))
        return self._sources[key]

    def _value(self, entry: Entry) -> Value:
        """Returns what the budget is on, with its `model`, `assume` and `bits`."""
        # A model that can't be read is an error before a program has run.
        model = None if entry.model is None else self._source(entry.model, entry)
        value: Value
        if entry.rehearsal is not None:
            value = self._run(entry)
        else:
            value_type = None if entry.value_type is None else self._source(entry.value_type, entry)
            value = self._value_of(self._source(entry.source, entry), value_type)
        if model is not None:
            from fedcount._sources import models

            value = models.labelled(value, model)
        return adjusting.applied(value, entry.budget.assumptions)

    def _baseline(self, entry: Entry) -> Value:
        text = entry.baseline or ""
        if text.lower().endswith(".json") and not self._beside(text).exists():
            raise FedcountError(f"{text}: no such file; `fedcount check --update` writes it")
        return self._value_of(self._source(text, entry), None)

    def _is_own_baseline(self, entry: Entry) -> bool:
        if entry.baseline is None or entry.rehearsal is not None:
            return False
        texts = map(_portable, (entry.source, entry.baseline))
        source, baseline = (checks.identity(text, self._path.parent) for text in texts)
        return source == baseline

    def _run(self, entry: Entry) -> Run:
        """Returns the app's rehearsal, which budgets with the same options share."""
        options = dict(entry.rehearsal or {}, python=entry.python and _local(entry.python))
        for name in ("run_config", "node_config"):
            if isinstance(config := options.get(name), str) and config.endswith(".toml"):
                options[name] = str(self._beside(config))
        key = (self._beside(entry.source), repr(sorted(options.items())))
        if key not in self._runs:
            from fedcount._sources import programs

            self._runs[key] = programs.rehearse(
                _local(entry.source),
                folder=self._path.parent,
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
    """Returns a SOURCE with slashes for the backslashes of a path written on Windows."""
    return source if source.lstrip().startswith(("<", "(", "{")) else source.replace("\\", "/")

"""Hands each setting's value to the judge, with the options that a budget would have."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from fedcount._comparing.figures import Compared
from fedcount._comparing.trials import StatedLimit, Trial
from fedcount._core import adjusting
from fedcount._core.adjustments import Side
from fedcount._core.errors import FedcountError, naming
from fedcount._core.inventory import Inventory
from fedcount._limits import budget
from fedcount._limits.judge import judge
from fedcount._limits.measures import Measure
from fedcount._limits.results import Verdict
from fedcount._limits.table import MAXIMA
from fedcount._sweeps.answers import Tried

# The options of a sweep that are a budget's keys, beside `clients` and `rounds`.
OPTIONS = (
    *(limit.key for limit in MAXIMA),
    "packed",
    "wire",
    "include",
    "exclude",
    "assume",
    "bits",
)


class Judging:
    """The limits of one sweep. A glob needs to match in only one of its settings."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.budget = budget.parse({key: options.get(key) for key in OPTIONS})
        if self.budget.is_on_whole_run:  # Otherwise these only add columns to the table.
            extent = budget.parse({key: options.get(key) for key in ("clients", "rounds")})
            self.budget = dataclasses.replace(
                self.budget, clients=extent.clients, rounds=extent.rounds
            )
        self._messages: list[tuple[Side, Inventory]] = []
        self._measures: dict[str, Measure] = {}

    @property
    def limits(self) -> tuple[StatedLimit, ...]:
        """The limits, each with how the trials so far were measured for it."""
        return tuple(
            StatedLimit(limit, bound, self._measures.get(limit.key, Measure.BYTES).qualifier)
            for limit, bound in self.budget.limits.items()
        )

    def failed(self, trial: Trial) -> Tried:
        """Returns a trial that has an error. Its size is unknown, so it doesn't fit."""
        return Tried(trial._replace(verdict=Verdict.UNKNOWN if self.budget.limits else None))

    def judged(self, trial: Trial, value: Compared) -> Tried:
        """Returns the trial with its verdict, and the part of `value` that the globs keep."""
        self._messages += adjusting.messages(value)
        with naming(trial.name):
            whole = adjusting.applied(value, self.budget.assumptions, check=False)
            kept = adjusting.applied(whole, self.budget.globs, check=False)
            if not self.budget.limits:
                return Tried(trial, kept)
            outcome = judge(whole, self.budget, check_globs=False)
        figures = tuple(result.figure._replace(parts=()) for result in outcome.results)
        for result in outcome.results:
            if result.figure.measure.qualifier:
                self._measures[result.key] = result.figure.measure
        return Tried(
            trial._replace(verdict=outcome.verdict, figures=figures), kept, outcome.results
        )

    def check_globs(self) -> list[str]:
        """Returns a warning for each glob that matched in no setting.

        Raises:
          FedcountError: If that is a glob of `assume` or `bits`, or the sweep has a limit.
        """
        if not self._messages:
            return []
        self.budget.assumptions.check(self._messages)
        unmatched = self.budget.globs.check(self._messages)
        if unmatched and self.budget.limits:
            raise FedcountError("; ".join(unmatched))
        return unmatched

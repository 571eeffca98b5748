"""Chooses the runs that follow each side of each test on a marked value."""

import dataclasses
import functools
import itertools
import random
from collections.abc import Iterator
from typing import TypeVar

from fedcount._no_data.setting import Scenario
from fedcount._runs.message_log import MessageLog
from fedcount._runs.prediction_events import Blame, BranchMet, DtypeGuessed, ErrorBlamed

# Every combination of answers to any three tests is tried. With more tests than this, to any two.
_FEW_TESTS = 8

_T = TypeVar("_T")


@dataclasses.dataclass(frozen=True)
class Outcome:
    """What came of one run."""

    scenario: Scenario
    log: MessageLog

    def notes(self, kind: type[_T]) -> list[_T]:
        return [note for note in self.log.notes if type(note) is kind]

    @property
    def blame(self) -> Blame | None:
        """None if the run didn't fail. What is no exception, such as a crash, is the program's."""
        found: Blame = next((note.blame for note in self.notes(ErrorBlamed)), "app")
        return found if self.log.failure else None

    @property
    def traceback(self) -> str:
        return next((note.traceback for note in self.notes(ErrorBlamed)), "")

    @functools.cached_property
    def tests(self) -> dict[str, BranchMet]:
        """The tests that the run met, in that order."""
        return {note.place: note for note in self.notes(BranchMet)}

    @functools.cached_property
    def answers(self) -> dict[str, int]:
        return {} if self.scenario.mixes else {name: test.side for name, test in self.tests.items()}


def next_scenarios(outcomes: list[Outcome]) -> list[Scenario]:
    """Returns up to two runs, for as much as possible of what no run has tried."""
    tests = {name: test for outcome in outcomes for name, test in outcome.tests.items()}
    pure = [outcome for outcome in outcomes if not outcome.scenario.mixes]
    combinations = list(_combinations(tests, pure))
    random.Random(0).shuffle(combinations)
    wanted = list(_covering([*combinations, *_untried_sides(tests, pure)]))
    if any(test.is_repeated for outcome in outcomes for test in outcome.tests.values()):
        wanted += [Scenario(is_large, mixes=True) for is_large in (False, True)]
    wanted += _for_other_dtypes(outcomes, pure)
    done = [dataclasses.replace(outcome.scenario, first_answers={}) for outcome in outcomes]
    return [scenario for scenario in wanted if scenario not in done][:2]


def _untried_sides(tests: dict[str, BranchMet], pure: list[Outcome]) -> Iterator[dict[str, int]]:
    """Yields each side that no run took, with the answers that led to its test."""
    seen = {pair for outcome in pure for pair in outcome.answers.items()}
    for outcome in pure:
        before: dict[str, int] = {}
        for name, taken in outcome.answers.items():
            sides = [side for side in range(tests[name].sides) if (name, side) not in seen]
            yield from (before | {name: side} for side in sides)
            before[name] = taken


def _covering(untried: list[dict[str, int]]) -> Iterator[Scenario]:
    """Yields a small run and a large one, each with as many sets of answers as fit in it."""
    for is_large in (False, True):
        chosen: dict[str, int] = {}
        for answers in untried:
            if all(chosen.get(name, side) == side for name, side in answers.items()):
                chosen.update(answers)
        untried = [answers for answers in untried if not answers.items() <= chosen.items()]
        if chosen:
            yield Scenario(is_large, chosen)


def _for_other_dtypes(outcomes: list[Outcome], pure: list[Outcome]) -> Iterator[Scenario]:
    """Yields a run for each that guessed a dtype at a line where none took the other end."""
    tried = {(one.scenario.is_large, note) for one in outcomes for note in one.notes(DtypeGuessed)}
    for outcome in pure:
        other = not outcome.scenario.is_large
        if any((other, note) not in tried for note in outcome.notes(DtypeGuessed)):
            yield Scenario(other, outcome.answers)


def _combinations(tests: dict[str, BranchMet], pure: list[Outcome]) -> Iterator[dict[str, int]]:
    """Yields the combinations that no run has tried. A test that it never met has no say in one."""
    for few in itertools.combinations(
        sorted(tests), min(len(tests), 3 if len(tests) <= _FEW_TESTS else 2)
    ):
        tried = {tuple(map(outcome.answers.get, few)) for outcome in pure}
        for sides in itertools.product(*(range(tests[name].sides) for name in few)):
            if not any(
                all(a in (b, None) for a, b in zip(one, sides, strict=True)) for one in tried
            ):
                yield dict(zip(few, sides, strict=True))


def around_the_error(outcome: Outcome) -> Iterator[Scenario]:
    """Yields runs like one that failed, each with another first answer to one of its last tests.

    A test such as `loss < best` can't always fail if the program needs what it would have kept.
    """
    scenario = outcome.scenario
    for note in outcome.notes(ErrorBlamed)[:1]:
        for name, side in note.other_sides[:-4:-1]:
            yield dataclasses.replace(scenario, first_answers=scenario.first_answers | {name: side})

"""Chooses the runs that follow each side of each test on a marked value."""

import dataclasses
import functools
import itertools
import json
import random
from collections.abc import Iterator
from typing import NamedTuple

from fedcount._no_data.state import Blame, Note
from fedcount._runs.message_log import MessageLog

# Every combination of answers to any three tests is tried. With more tests than this, to any two.
_FEW_TESTS = 8


@dataclasses.dataclass(frozen=True)
class Scenario:
    """The setting of one run. Its fields are those of `State`.

    Attributes:
      answers: The side to take at each test. Others take the last if `is_large`, else the first.
      first_answers: The side to take the first time in a turn, where the other leads to an error.
      mixes: Whether a test gets each answer in turn or, if `is_large`, random ones.
    """

    is_large: bool
    answers: dict[str, int] = dataclasses.field(default_factory=dict)
    first_answers: dict[str, int] = dataclasses.field(default_factory=dict)
    mixes: bool = False


class Test(NamedTuple):
    sides: int
    side: int
    is_repeated: bool


@dataclasses.dataclass(frozen=True)
class Outcome:
    scenario: Scenario
    log: MessageLog

    def noted(self, kind: Note) -> list[str]:
        return [text for found, text in self.log.notes if found == kind]

    @property
    def blame(self) -> Blame | None:
        """None if the run didn't fail. What is no exception, such as a crash, is the app's."""
        found: Blame = next((json.loads(text)[0] for text in self.noted("error")), "app")
        return found if self.log.failure else None

    @property
    def traceback(self) -> str:
        return next((json.loads(text)[1] for text in self.noted("error")), "")

    @functools.cached_property
    def tests(self) -> dict[str, Test]:
        """The tests that the run met, in that order."""
        return {test: Test(*rest) for test, *rest in map(json.loads, self.noted("test"))}

    @functools.cached_property
    def answers(self) -> dict[str, int]:
        return {} if self.scenario.mixes else {name: test.side for name, test in self.tests.items()}


def next_scenarios(outcomes: list[Outcome]) -> list[Scenario]:
    """Returns up to two runs, for as much as possible of what no run has tried."""
    tests = {name: test for outcome in outcomes for name, test in outcome.tests.items()}
    pure = [outcome for outcome in outcomes if not outcome.scenario.mixes]
    untried = list(_combinations(tests, pure))
    random.Random(0).shuffle(untried)
    # A test that only others lead to is tried with their answers.
    seen = {pair for outcome in pure for pair in outcome.answers.items()}
    for outcome in pure:
        before: dict[str, int] = {}
        for name, taken in outcome.answers.items():
            sides = [side for side in range(tests[name].sides) if (name, side) not in seen]
            untried += [before | {name: side} for side in sides]
            before[name] = taken
    wanted = []
    for is_large in (False, True):
        chosen: dict[str, int] = {}
        for answers in untried:
            if all(chosen.get(name, side) == side for name, side in answers.items()):
                chosen.update(answers)
        untried = [answers for answers in untried if not answers.items() <= chosen.items()]
        wanted += [Scenario(is_large, chosen)] if chosen else []
    if any(test.is_repeated for outcome in outcomes for test in outcome.tests.values()):
        wanted += [Scenario(is_large, mixes=True) for is_large in (False, True)]
    guesses = {(one.scenario.is_large, line) for one in outcomes for line in one.noted("guess")}
    for outcome in pure:
        other = not outcome.scenario.is_large
        if any((other, line) not in guesses for line in outcome.noted("guess")):
            wanted.append(Scenario(other, outcome.answers))
    done = [dataclasses.replace(outcome.scenario, first_answers={}) for outcome in outcomes]
    return [scenario for scenario in wanted if scenario not in done][:2]


def _combinations(tests: dict[str, Test], pure: list[Outcome]) -> Iterator[dict[str, int]]:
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

    A test such as `loss < best` can't always fail if the app then needs what it would have kept.
    """
    scenario = outcome.scenario
    for note in outcome.noted("error")[:1]:
        for name, side in list(json.loads(note)[2].items())[:-4:-1]:
            yield dataclasses.replace(scenario, first_answers=scenario.first_answers | {name: side})

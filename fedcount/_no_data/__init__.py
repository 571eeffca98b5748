"""Rehearses an app without its data.

The app's own modules are rewritten as they are imported (`rewrite`), so that data is an unknown
(`unknown`) and work on it is skipped (`calls`). The app is run in several worlds, which guess
differently at the unknowns (`world`), and only what they agree on is kept (`agreement`).
"""

import concurrent.futures
import dataclasses
import itertools
import random
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fedcount._core.errors import FedcountError, excerpt, some
from fedcount._no_data.agreement import agreed
from fedcount._no_data.world import TEXT_MARK, Note
from fedcount._runs.events import Failed
from fedcount._runs.message_log import MessageLog

_MOST_WORLDS = 24
# Every combination of answers to any this many tests on the data is tried.
_TESTS_AT_ONCE = 3
_ADVICE = (
    "the totals are lower bounds; name the function that reads the data with"
    " --loader MODULE:FUNCTION, or rehearse with data"
)
_OF_MISSING_DATA = re.compile(r"NeedsDataError|FileNotFoundError|URLError|ConnectionError")


@dataclasses.dataclass(frozen=True)
class _Guess:
    rich: bool
    # The answer to each test on the data. One that is not listed is answered by `rich`.
    answers: dict[str, bool]


@dataclasses.dataclass(frozen=True)
class _Outcome:
    guess: _Guess
    log: MessageLog

    def noted(self, kind: Note) -> list[str]:
        return [text for found, text in self.log.notes if found == kind]

    def covers(self, answers: dict[str, bool]) -> bool:
        """A test that this world never came to has no say in what it sent."""
        met = self.noted("test")
        guess = self.guess
        return all(guess.answers.get(t, guess.rich) == answers[t] for t in answers if t in met)


def rehearse_without_data(
    app: Path,
    loaders: tuple[str, ...],
    run: Callable[[dict[str, Any]], MessageLog],
    stubs: tuple[str, ...] = (),
) -> MessageLog:
    """`run` runs the app in a new process, which hands the setting to `child.install`."""
    for loader in loaders:
        if not re.fullmatch(r"[\w.]+:[\w.]+", loader):
            raise FedcountError(
                f"a loader is MODULE:FUNCTION, as in my_app.task:load_data, not {excerpt(loader)}"
            )

    def run_scenario(guess: _Guess) -> _Outcome:
        with tempfile.TemporaryDirectory(prefix="fedcount-") as scratch:
            setting = {"loaders": loaders, "stubs": stubs, "scratch": scratch, **vars(guess)}
            return _Outcome(guess, run(setting))

    outcomes: list[_Outcome] = []
    guesses = [_Guess(False, {}), _Guess(True, {})]
    pool = concurrent.futures.ThreadPoolExecutor(2)
    try:
        while guesses and len(outcomes) < _MOST_WORLDS:
            outcomes += pool.map(run_scenario, guesses)
            for loader in outcomes[0].noted("no such loader"):
                raise FedcountError(f"the loader {loader} names nothing in the app")
            if all(_is_the_apps_fault(outcome) for outcome in outcomes):
                return outcomes[0].log
            guesses = _next_guesses(outcomes)
    finally:
        # After Ctrl-C, the caller ends the children that the threads are waiting for.
        pool.shutdown(wait=False)
    return _concluded(outcomes, app, loaders, untried=bool(guesses))


def _is_the_apps_fault(outcome: _Outcome) -> bool:
    failure = outcome.log.failure
    if failure is None or _OF_MISSING_DATA.search(failure.error):
        return False
    lacks_setting = failure.error.startswith("KeyError") and "_config[" in (failure.code or "")
    # Where a world's answer to a test led to the `raise`, the other world doesn't fail.
    raises = (failure.code or "").startswith("raise ") and TEXT_MARK not in failure.error
    lacks_library = failure.missing_module or failure.error.startswith("ImportError")
    unrelated = failure.kind == "nodes" or lacks_library or lacks_setting or raises
    return bool(unrelated) or not outcome.noted("met data")


def _next_guesses(outcomes: list[_Outcome]) -> list[_Guess]:
    """Up to two guesses, for as many as possible of the combinations that no world has tried."""
    tests = sorted({test for outcome in outcomes for test in outcome.noted("test")})
    if tests and len(outcomes) == 2:
        # So that each side of a test is seen both with few, small values and with many large ones.
        return [_Guess(rich, dict.fromkeys(tests, not rich)) for rich in (False, True)]
    untried = [
        answers
        for few in itertools.combinations(tests, min(len(tests), _TESTS_AT_ONCE))
        for truths in itertools.product((False, True), repeat=len(few))
        for answers in [dict(zip(few, truths, strict=True))]
        if not any(outcome.covers(answers) for outcome in outcomes)
    ]
    random.Random(0).shuffle(untried)
    guesses = []
    for rich in (False, True):
        chosen: dict[str, bool] = {}
        for answers in untried:
            if all(chosen.get(test, truth) == truth for test, truth in answers.items()):
                chosen.update(answers)
        untried = [answers for answers in untried if not answers.items() <= chosen.items()]
        guesses += [_Guess(rich, chosen)] if chosen else []
    return guesses


def _concluded(
    outcomes: list[_Outcome], app: Path, loaders: tuple[str, ...], *, untried: bool
) -> MessageLog:
    logs = [outcome.log for outcome in outcomes]
    reasons = [_reason(log.failure) for log in logs if log.failure is not None]
    reasons += [text for outcome in outcomes for text in outcome.noted("stuck")]
    if untried:
        reasons.append("it has too many tests on its data to try their combinations")
    warnings = [text for outcome in outcomes for text in outcome.noted("assumed")]
    if reasons:
        reason = reasons[0].removeprefix(f"{app.resolve()}/").rstrip(".")
        warnings.insert(0, f"the app can't go on without its data: {reason}; {_ADVICE}")
    messages = agreed(logs)
    inventories = {id(sent.tensors): sent.tensors for sent in messages}.values()
    paths = {t.path: None for tensors in inventories for t in tensors if t.bytes is None}
    if paths and not reasons:
        warnings.append(
            f"the data decides the size of {some(list(paths), 3)}, so the totals are lower bounds;"
            " rehearse with data to count them"
        )
    if not reasons and not any(outcome.noted("met data") for outcome in outcomes):
        warnings.append(
            "the app used no data library that fedcount knows, so none of its work was skipped;"
            " if it has data, name the function that loads it with --loader MODULE:FUNCTION"
        )
    called = {loader for outcome in outcomes for loader in outcome.noted("loader called")}
    warnings += [f"the app never called the loader {one}" for one in loaders if one not in called]
    return dataclasses.replace(
        logs[0],
        messages=messages,
        stopped=next((log.stopped for log in logs if log.stopped), None),
        failure=None,
        complete=not reasons and all(log.complete for log in logs),
        warnings=tuple(dict.fromkeys([*warnings, *(w for log in logs for w in log.warnings)])),
    )


def _reason(failure: Failed) -> str:
    error = failure.error.rpartition("NeedsDataError: ")[2].partition("\n")[0]
    code = f" (`{failure.code}`)" if failure.code else ""
    if not (_OF_MISSING_DATA.search(failure.error) or TEXT_MARK in error or "Unknown" in error):
        error = f"{error.rstrip('.')} (unless it fails so with its data too)"
    return f"{failure.where}{code}: {error}" if failure.where else error

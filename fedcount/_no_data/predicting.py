"""Makes the runs of a rehearsal without data, two at a time where memory allows."""

import concurrent.futures
import dataclasses
import re
from collections.abc import Callable
from pathlib import Path

from fedcount._core.app_files import AppFiles
from fedcount._core.errors import FedcountError, excerpt
from fedcount._no_data import conclusion, memory, scenarios
from fedcount._no_data.scenarios import Outcome
from fedcount._no_data.setting import Scenario, Setting
from fedcount._runs.message_log import MessageLog
from fedcount._runs.prediction_events import LoaderSeen, MemoryExceeded

_MOST_RUNS = 32
_MOST_ERRORS = 3


def rehearse_without_data(
    folder: Path,
    loaders: tuple[str, ...],
    run: Callable[[Setting], MessageLog],
    stubs: tuple[str, ...] = (),
) -> MessageLog:
    """Returns the predicted messages of the program in `folder`.

    `run` runs it once in a new process, which hands the setting to `child.install`.
    """
    for loader in loaders:
        if not re.fullmatch(r"[\w.]+:[\w.]+", loader):
            raise FedcountError(
                f"a loader is MODULE:FUNCTION, as in my_app.task:load_data, not {excerpt(loader)}"
            )
    runner, outcomes = _Runner(run, Setting(loaders, stubs)), list[Outcome]()
    wanted = [Scenario(is_large=False), Scenario(is_large=True)]
    while wanted and len(outcomes) < _MOST_RUNS:
        outcomes += runner.outcomes(wanted)
        _check_loaders(outcomes[0])
        if all(outcome.blame == "app" for outcome in outcomes):
            return conclusion.of_failure(outcomes[0])
        wanted = scenarios.next_scenarios(outcomes)
    return conclusion.of(outcomes, AppFiles(folder), loaders, has_untried=bool(wanted))


def _check_loaders(outcome: Outcome) -> None:
    seen = outcome.notes(LoaderSeen)
    for note in seen:
        if LoaderSeen(note.loader, was_called=True) not in seen:
            raise FedcountError(f"the loader {note.loader} names nothing in the app")


class _Runner:
    """Runs scenarios, and learns from each which answers and how much memory the next may have."""

    def __init__(self, run: Callable[[Setting], MessageLog], setting: Setting) -> None:
        self._run, self._setting = run, setting
        self._first_answers: dict[str, int] = {}
        self._unavoidable_errors: set[str] = set()
        self._has_room_for_two = True

    def outcomes(self, wanted: list[Scenario]) -> list[Outcome]:
        """Returns the outcome of each of one or two scenarios."""
        found: list[Outcome] = []
        if self._has_room_for_two and len(wanted) == 2:
            pool = concurrent.futures.ThreadPoolExecutor(2)
            try:
                found += pool.map(self._outcome, wanted, [None, memory.for_a_second_run()])
            finally:
                # After Ctrl-C, the caller ends the children that the threads are waiting for.
                pool.shutdown(wait=False)
            if found[-1].notes(MemoryExceeded):
                self._has_room_for_two = False
                found.pop()
        found += [self._outcome(scenario, None) for scenario in wanted[len(found) :]]
        for outcome in found:
            self._first_answers.update(outcome.scenario.first_answers)
        return found

    def _outcome(self, scenario: Scenario, most_memory: int | None) -> Outcome:
        """Runs a scenario, and returns its outcome.

        The data is taken to raise no error, so answers that lead to a real one are replaced.
        """

        def run(scenario: Scenario) -> Outcome:
            setting = dataclasses.replace(self._setting, scenario=scenario, most_memory=most_memory)
            return Outcome(scenario, self._run(setting))

        outcome = run(dataclasses.replace(scenario, first_answers=dict(self._first_answers)))
        for _ in range(_MOST_ERRORS):
            error = outcome.traceback
            if outcome.blame not in ("app", "skipped work") or error in self._unavoidable_errors:
                break
            others = map(run, scenarios.around_the_error(outcome))
            outcome = next((other for other in others if other.traceback != error), outcome)
            if outcome.traceback == error:
                self._unavoidable_errors.add(error)
        return outcome

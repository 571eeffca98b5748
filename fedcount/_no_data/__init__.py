"""Rehearses an app without its data.

Whatever is made up carries a mark (`marks`, `unknown`), which the app's rewritten source passes on
(`rewrite`). A size that a marked value decides is unknown. Several runs follow the sides of each
test on a marked value (`scenarios`), and a size must be the same in all of them (`agreement`).
"""

import concurrent.futures
import dataclasses
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from fedcount._core.app_files import AppFiles
from fedcount._core.errors import FedcountError, excerpt, some
from fedcount._no_data import scenarios
from fedcount._no_data.agreement import Lines, agreed
from fedcount._no_data.scenarios import Outcome, Scenario
from fedcount._no_data.state import Note
from fedcount._runs.message_log import MessageLog

_MOST_RUNS = 32
_MOST_ERRORS = 3
_STUCK = (
    "the app can't go on without its data: {}; the totals are lower bounds; name the function that"
    " reads the data with --loader MODULE:FUNCTION, or rehearse with data"
)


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
    first_answers: dict[str, int] = {}
    unavoidable: set[str] = set()

    def run_once(scenario: Scenario) -> Outcome:
        setting = {"loaders": loaders, "stubs": stubs, "scenario": vars(scenario)}
        return Outcome(scenario, run(setting))

    def run_scenario(scenario: Scenario) -> Outcome:
        outcome = run_once(dataclasses.replace(scenario, first_answers=dict(first_answers)))
        # The data is taken to raise no error, so answers that lead to a real one are replaced.
        for _ in range(_MOST_ERRORS):
            error = outcome.traceback
            if outcome.blame not in ("app", "skipped work") or error in unavoidable:
                break
            others = map(run_once, scenarios.around_the_error(outcome))
            outcome = next((other for other in others if other.traceback != error), outcome)
            if outcome.traceback == error:
                unavoidable.add(error)
        return outcome

    outcomes: list[Outcome] = []
    wanted = [Scenario(is_large=False), Scenario(is_large=True)]
    pool = concurrent.futures.ThreadPoolExecutor(2)
    try:
        while wanted and len(outcomes) < _MOST_RUNS:
            outcomes += pool.map(run_scenario, wanted)
            for outcome in outcomes:
                first_answers.update(outcome.scenario.first_answers)
            for loader in {*outcomes[0].noted("no loader")} - {*outcomes[0].noted("loader")}:
                raise FedcountError(f"the loader {loader} names nothing in the app")
            if all(outcome.blame == "app" for outcome in outcomes):
                return outcomes[0].log
            wanted = scenarios.next_scenarios(outcomes)
    finally:
        # After Ctrl-C, the caller ends the children that the threads are waiting for.
        pool.shutdown(wait=False)
    return _concluded(outcomes, AppFiles(app), loaders, has_untried=bool(wanted))


def _concluded(
    outcomes: list[Outcome], files: AppFiles, loaders: tuple[str, ...], *, has_untried: bool
) -> MessageLog:
    def noted(kind: Note) -> list[str]:
        return [text for outcome in outcomes for text in outcome.noted(kind)]

    logs, failed = [one.log for one in outcomes], [one for one in outcomes if one.blame]
    reasons = [*map(_reason, failed), *map(_STUCK.format, noted("stuck"))]
    if has_untried:
        reasons.append(_STUCK.format("it has too many tests on it to try their combinations"))
    messages, lines = agreed(outcomes)
    warnings = [*reasons[:1], *noted("assumed")]
    if lines and not reasons:
        warnings.append(
            f"the data decides the size of {some(list(lines), 3)}, so the totals are lower bounds;"
            " rehearse with data to count them"
        )
    warnings += _causes(lines, files)
    if not reasons and not noted("met data"):
        warnings.append(
            "the app used no data library that fedcount knows, so none of its work was skipped;"
            " if it has data, name the function that loads it with --loader MODULE:FUNCTION"
        )
    uncalled = [one for one in loaders if one not in noted("loader")]
    warnings += [f"the app never called the loader {one}" for one in uncalled]
    warnings += [text for log in logs for text in log.warnings]
    if failed and not any(sent.tensors.bytes for sent in messages):
        warnings += filter(None, [failed[0].traceback])
    lengths = {(log.plans, log.messages[-1].round if log.messages else 0) for log in logs}
    return dataclasses.replace(
        logs[0],
        messages=messages,
        stopped=next((log.stopped for log in logs if log.stopped), None),
        failure=None,
        complete=not reasons and all(log.complete for log in logs),
        plans=logs[0].plans if len(lengths) == 1 else (),
        warnings=tuple(dict.fromkeys(warnings)),
    )


def _causes(lines: Lines, files: AppFiles) -> Iterator[str]:
    """Yields a sentence for each line of the app that made a size unknown."""
    for line in dict.fromkeys(line for found in lines.values() for line in found if ":" in line):
        file, _, number = line.rpartition(":")
        where, code = files.innermost([(str(files.folders[0] / file), int(number))])
        paths = some([path for path in lines if line in lines[path]], 3)
        yield f"{_place(where or line, code)} makes the size of {paths} unknown"


def _reason(outcome: Outcome) -> str:
    failure = outcome.log.failure
    assert failure is not None
    error = failure.error.rpartition("NeedsDataError: ")[2].partition("\n")[0].rstrip(".")
    error = f"{_place(failure.where, failure.code)}: {error}" if failure.where else error
    if outcome.blame == "fedcount":
        return (
            f"fedcount itself failed to follow {error}; that is no fault of the app or its data,"
            " so please report it; the totals are lower bounds"
        )
    doubt = "" if outcome.blame == "data" else " (unless it fails so with its data too)"
    return _STUCK.format(error + doubt)


def _place(where: str, code: str | None) -> str:
    return f"{where} (`{code}`)" if code else where

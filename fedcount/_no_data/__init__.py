"""Rehearses an app without its data.

Whatever is made up carries a mark (`marks`, `unknown`), which the app's rewritten source passes on
(`rewrite`). A size that a marked value decides is unknown. Several runs follow the sides of each
test on a marked value (`scenarios`), and a size must be the same in all of them (`agreement`).
"""

import concurrent.futures
import dataclasses
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fedcount._core.app_files import AppFiles
from fedcount._core.errors import FedcountError, excerpt, some
from fedcount._no_data import scenarios
from fedcount._no_data.agreement import agreed
from fedcount._no_data.scenarios import Outcome, Scenario
from fedcount._no_data.state import TEXT_MARK
from fedcount._runs.message_log import MessageLog

_MOST_RUNS = 32
_ADVICE = (
    "the totals are lower bounds; name the function that reads the data with"
    " --loader MODULE:FUNCTION, or rehearse with data"
)
_OF_MISSING_DATA = re.compile(r"NeedsDataError|FileNotFoundError|URLError|ConnectionError")
_OF_AN_UNKNOWN = re.compile(f"{_OF_MISSING_DATA.pattern}|{TEXT_MARK}|Unknown")
_NEVER_OF_THE_DATA = ("ImportError", "ZeroDivisionError", "NameError")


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

    def run_once(scenario: Scenario) -> Outcome:
        return Outcome(
            scenario, run({"loaders": loaders, "stubs": stubs, "scenario": vars(scenario)})
        )

    def run_scenario(scenario: Scenario) -> Outcome:
        outcome = run_once(dataclasses.replace(scenario, first_answers=dict(first_answers)))
        failure = outcome.log.failure
        if (
            failure
            and not _OF_AN_UNKNOWN.search(failure.error)
            and not _is_fedcounts_fault(outcome)
        ):
            others = map(run_once, scenarios.around_the_error(outcome))
            return next((other for other in others if not other.log.failure), outcome)
        return outcome

    outcomes: list[Outcome] = []
    wanted = [Scenario(False), Scenario(True)]
    pool = concurrent.futures.ThreadPoolExecutor(2)
    try:
        while wanted and len(outcomes) < _MOST_RUNS:
            outcomes += pool.map(run_scenario, wanted)
            first_answers.update(
                pair for one in outcomes for pair in one.scenario.first_answers.items()
            )
            for loader in {*outcomes[0].noted("no loader")} - {*outcomes[0].noted("loader")}:
                raise FedcountError(f"the loader {loader} names nothing in the app")
            if all(map(_is_the_apps_fault, outcomes)):
                return outcomes[0].log
            wanted = scenarios.next_scenarios(outcomes)
    finally:
        # After Ctrl-C, the caller ends the children that the threads are waiting for.
        pool.shutdown(wait=False)
    return _concluded(outcomes, AppFiles(app), loaders, has_untried=bool(wanted))


def _is_fedcounts_fault(outcome: Outcome) -> bool:
    failure = outcome.log.failure
    is_own = any(json.loads(text)[0] for text in outcome.noted("error"))
    return (
        is_own
        and failure is not None
        and not _OF_MISSING_DATA.search(failure.error)
        and not failure.missing_module
    )


def _is_the_apps_fault(outcome: Outcome) -> bool:
    failure = outcome.log.failure
    if failure is None or _OF_AN_UNKNOWN.search(failure.error) or _is_fedcounts_fault(outcome):
        return False
    code = failure.code or ""
    lacks_setting = failure.error.startswith("KeyError") and "_config[" in code
    # Where an answer to a test led to the `raise`, some other run doesn't fail.
    is_plain = code.startswith("raise ") or failure.error.startswith(_NEVER_OF_THE_DATA)
    unrelated = failure.kind == "nodes" or failure.missing_module or lacks_setting or is_plain
    return bool(unrelated) or not outcome.noted("met data")


def _concluded(
    outcomes: list[Outcome], files: AppFiles, loaders: tuple[str, ...], *, has_untried: bool
) -> MessageLog:
    def noted(kind: Any) -> list[str]:
        return [text for outcome in outcomes for text in outcome.noted(kind)]

    logs = [outcome.log for outcome in outcomes]
    reasons = [_reason(outcome) for outcome in outcomes if outcome.log.failure is not None]
    stuck = [*noted("stuck")]
    stuck += ["it has too many tests on its data to try their combinations"] if has_untried else []
    reasons += [f"the app can't go on without its data: {text}; {_ADVICE}" for text in stuck]
    messages, lines = agreed(outcomes)
    warnings = [*reasons[:1], *noted("assumed")]
    if lines and not reasons:
        warnings.append(
            f"the data decides the size of {some(list(lines), 3)}, so the totals are lower bounds;"
            " rehearse with data to count them"
        )
    for line in dict.fromkeys(line for found in lines.values() for line in found if line):
        file, _, number = line.rpartition(":")
        where, code = files.innermost([(str(files.folders[0] / file), int(number))])
        paths = some([path for path in lines if line in lines[path]], 3)
        warnings.append(
            f"{where or line}{f' (`{code}`)' if code else ''} makes the size of {paths} unknown"
        )
    if not reasons and not noted("met data"):
        warnings.append(
            "the app used no data library that fedcount knows, so none of its work was skipped;"
            " if it has data, name the function that loads it with --loader MODULE:FUNCTION"
        )
    warnings += [
        f"the app never called the loader {one}" for one in loaders if one not in noted("loader")
    ]
    warnings += [text for log in logs for text in log.warnings]
    if reasons and not any(sent.tensors.bytes for sent in messages):
        warnings += [json.loads(text)[1].rstrip() for text in noted("error")[:1]]
    is_planned = (
        len({(log.plans, log.messages[-1:] and log.messages[-1].round) for log in logs}) == 1
    )
    return dataclasses.replace(
        logs[0],
        messages=messages,
        stopped=next((log.stopped for log in logs if log.stopped), None),
        failure=None,
        complete=not reasons and all(log.complete for log in logs),
        plans=logs[0].plans if is_planned else (),
        warnings=tuple(dict.fromkeys(warnings)),
    )


def _reason(outcome: Outcome) -> str:
    failure = outcome.log.failure
    assert failure is not None
    error = failure.error.rpartition("NeedsDataError: ")[2].partition("\n")[0].rstrip(".")
    place = (
        f"{failure.where}{f' (`{failure.code}`)' if failure.code else ''}: "
        if failure.where
        else ""
    )
    if _is_fedcounts_fault(outcome):
        return (
            f"fedcount itself failed to follow {place}{error}; that is no fault of the app or its"
            " data, so please report it; the totals are lower bounds"
        )
    doubt = (
        "" if _OF_AN_UNKNOWN.search(failure.error) else " (unless it fails so with its data too)"
    )
    return f"the app can't go on without its data: {place}{error}{doubt}; {_ADVICE}"

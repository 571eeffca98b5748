"""Makes one log of all the runs, with the warnings that say what it rests on."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import TypeVar

from fedcount._core.app_files import AppFiles
from fedcount._core.errors import some
from fedcount._no_data.agreement import Lines, agreed
from fedcount._no_data.scenarios import Outcome
from fedcount._runs.message_log import MessageLog
from fedcount._runs.prediction_events import Assumed, DataMet, LoaderSeen, StoodIn, Stuck

_T = TypeVar("_T")
_STUCK = (
    "the app can't go on without its data: {}; the totals are lower bounds; name the function that"
    " reads the data with --loader, or rehearse with data"
)
_MOST_NAMED = 8


def of(
    outcomes: Sequence[Outcome], files: AppFiles, loaders: tuple[str, ...], *, has_untried: bool
) -> MessageLog:
    """Returns the merged log. With `has_untried`, some sides of tests were never run."""
    logs, failed = [one.log for one in outcomes], [one for one in outcomes if one.blame]
    reasons = [*map(_reason, failed), *(_STUCK.format(x.reason) for x in _notes(outcomes, Stuck))]
    if has_untried:
        reasons.append(_STUCK.format("it has too many tests on it to try their combinations"))
    messages, lines = agreed(outcomes)
    unknown_sizes = list(_unknown_sizes(lines, files, is_stuck=bool(reasons)))
    warnings = [
        *reasons[:1],
        *_stood_in(outcomes),
        *(note.text for note in _notes(outcomes, Assumed)),
        *unknown_sizes,
        *_about_loaders(outcomes, loaders, is_stuck=bool(reasons)),
        *(text for log in logs for text in log.warnings),
    ]
    if failed and not any(sent.tensors.bytes for sent in messages):
        warnings += filter(None, [failed[0].traceback])
    lengths = {
        (log.plans, log.rounds, log.messages[-1].round if log.messages else 0) for log in logs
    }
    return dataclasses.replace(
        logs[0],
        messages=messages,
        stopped=next((log.stopped for log in logs if log.stopped), None),
        failure=None,
        rounds=max(log.rounds for log in logs),
        clients=max(log.clients for log in logs),
        client_names=max((log.client_names for log in logs), key=len),
        round_names=max((log.round_names for log in logs), key=len),
        complete=not reasons and all(log.complete for log in logs),
        plans=logs[0].plans if len(lengths) == 1 else (),
        warnings=tuple(dict.fromkeys(warnings)),
        unknown_sizes=tuple(unknown_sizes),
    )


def of_failure(outcome: Outcome) -> MessageLog:
    """Returns the log of a run that failed as it would with its data."""
    warnings = (*_stood_in([outcome]), *outcome.log.warnings)
    return dataclasses.replace(outcome.log, warnings=warnings)


def _notes(outcomes: Sequence[Outcome], kind: type[_T]) -> list[_T]:
    return list(dict.fromkeys(note for outcome in outcomes for note in outcome.notes(kind)))


def _stood_in(outcomes: Sequence[Outcome]) -> Iterator[str]:
    absent = _notes(outcomes, StoodIn)
    groups = {
        kind: [note.name for note in absent if note.kind == kind] for kind in ("module", "file")
    }
    listed = [
        f"the {kind}{'s' if len(names) > 1 else ''} {some(names, _MOST_NAMED)}"
        for kind, names in groups.items()
        if names
    ]
    if listed:
        yield f"an unknown stood in for what isn't there: {'; '.join(listed)}"


def _unknown_sizes(lines: Lines, files: AppFiles, *, is_stuck: bool) -> Iterator[str]:
    """Yields a sentence on the unknown sizes, and one for each line that made some so."""
    if lines and not is_stuck:
        yield (
            f"the data decides the size of {some(list(lines), 3)}, so the totals are lower bounds;"
            " rehearse with data to count them"
        )
    for line in dict.fromkeys(line for found in lines.values() for line in found if ":" in line):
        file, _, number = line.rpartition(":")
        where, code = files.innermost([(str(files.folders[0] / file), int(number))])
        paths = some([path for path in lines if line in lines[path]], 3)
        yield f"{_place(where or line, code)} makes the size of {paths} unknown"


def _about_loaders(
    outcomes: Sequence[Outcome], loaders: tuple[str, ...], *, is_stuck: bool
) -> Iterator[str]:
    if not is_stuck and not _notes(outcomes, DataMet):
        yield (
            "the app used no data library that fedcount knows, so none of its work was skipped;"
            " if it has data, name the function that loads it with --loader"
        )
    called = {note.loader for note in _notes(outcomes, LoaderSeen) if note.was_called}
    yield from (f"the app never called the loader {one}" for one in loaders if one not in called)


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

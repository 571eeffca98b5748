"""Gives each entry of a comparison its scores: those that the user gave, or else its own."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fedcount._comparing.figures import Compared, is_predicted
from fedcount._comparing.scores import logs, names, targets
from fedcount._comparing.scores.logs import Scores
from fedcount._comparing.scores.targets import Target
from fedcount._core import run as runs
from fedcount._core import units
from fedcount._core.errors import FedcountError, WrongKindError, excerpt, naming, type_name
from fedcount._core.inventory import Inventory
from fedcount._core.run import Run
from fedcount._core.tensor import as_count

# A log's path, or the scores by round.
GivenScores = str | os.PathLike[str] | Mapping[int, float] | Iterable[tuple[int, float]]
# A column's name for every entry, or one for each entry by its name.
ColumnNames = str | Mapping[str, str]


class Scoring(NamedTuple):
    """Every entry's scores, what they are called together, and the target if there is one."""

    by_entry: dict[str, Scores]
    name: str
    target: Target | None = None

    def to_dict(self) -> dict[str, Any]:
        """Returns the keys that a comparison's JSON gets from here."""
        if self.target is None:
            return {"score": self.name, "target": None}
        bound = "at_most" if self.target.is_ceiling else "at_least"
        return {"score": self.name, "target": {bound: self.target.value}}


class Request(NamedTuple):
    """The checked options, with each log read. `score` has the name wanted for each entry."""

    given: dict[str, Scores]
    score: dict[str, str]
    target: Target | None

    def scoring(self, entries: Mapping[str, Compared], rounds: int | None) -> Scoring | None:
        """Returns the scores of `entries`, or `None` if no option asks for any.

        `rounds` is the length of the run for an entry that is one round.
        """
        if not (self.given or self.score or self.target):
            return None
        by_entry = {}
        for name, value in entries.items():
            if isinstance(value, Inventory):
                raise FedcountError("scores are of rounds and runs, and these are models or types")
            with naming(name):
                found = self.given.get(name) or _own(value, self.score.get(name), name)
                length = value.rounds if isinstance(value, Run) else rounds
                if isinstance(value, Run) and not found.is_numbered:
                    found = _by_number(found, value.round_names)
                found = _with_round_0_settled(found, length)
                _check_end(found, value, length)
                by_entry[name] = _with_target_checked(found, self.target)
        return Scoring(by_entry, _common_name(by_entry, self.score), self.target)


def request(
    entries: Sequence[str],
    scores: Mapping[str, GivenScores] | None,
    score: ColumnNames | None,
    target: float | str | None,
    round_column: ColumnNames | None,
) -> Request:
    """Checks the options of `compare` for the entries of these names, and reads each log."""
    with naming("target"):
        goal = None if target is None else targets.parsed(target)
    wanted = _for_each("score", score, entries)
    counters = _for_each("round_column", round_column, entries)
    sources = {} if scores is None else _by_entry("scores", scores, entries)
    if counters and not any(isinstance(one, str | os.PathLike) for one in sources.values()):
        raise FedcountError("round_column names a column of a log, and no log is given")
    given = {}
    for name, source in sources.items():
        if isinstance(source, str | os.PathLike):
            given[name] = logs.read(Path(source), wanted.get(name), counters.get(name), name)
            continue
        with naming(f"the scores of {name}"):
            given[name] = _from_pairs(source)
    return Request(given, wanted, goal)


def own_scoring(entries: Mapping[str, Compared]) -> Scoring | None:
    """Returns the entries' own scores, if all have one and the same score and no other."""
    own = {name: own_scores(value) for name, value in entries.items()}
    found = {score for scores in own.values() for score in scores}
    if len(found) != 1 or not all(own.values()):
        return None
    (score,) = found
    return Scoring({name: Scores(score, scores[score]) for name, scores in own.items()}, score)


def own_scores(value: Compared) -> dict[str, dict[int, float]]:
    """Returns a run's finite scores, by name and then by round."""
    scores = runs.scores(value) if isinstance(value, Run) else {}
    finite = {name: _finite(by_round) for name, by_round in scores.items()}
    return {name: by_round for name, by_round in finite.items() if by_round}


def _finite(by_round: Mapping[int, float]) -> dict[int, float]:
    return {number: score for number, score in sorted(by_round.items()) if math.isfinite(score)}


def _by_entry(option: str, given: object, entries: Sequence[str]) -> Mapping[str, Any]:
    if not isinstance(given, Mapping):
        raise WrongKindError(f"{option} must be a dict by entry's name, not {type_name(given)}")
    for name in given:
        if name not in entries:
            raise FedcountError(
                f"{option} has {excerpt(name)}, which is no entry; the entries are"
                f" {names.listed(entries)}"
            )
    return given


def _for_each(option: str, given: ColumnNames | None, entries: Sequence[str]) -> dict[str, str]:
    """Returns a column's name by entry."""
    if given is None:
        return {}
    if isinstance(given, Mapping):
        found = dict(_by_entry(option, given, entries))
    else:
        found = dict.fromkeys(entries, given)
    for name in found.values():
        if not isinstance(name, str):
            raise WrongKindError(f"{option} must be a name, not {type_name(name)}")
        if not name.strip():
            raise FedcountError(f"{option} is empty; give a name")
    return found


def _from_pairs(source: Any) -> Scores:
    """Reads a dict by round, or (round, score) pairs such as Flower's `History` has."""
    try:
        pairs = [(a, b) for a, b in (source.items() if hasattr(source, "items") else source)]
    except (TypeError, ValueError):
        raise WrongKindError(
            "an entry's scores must be a log's path, or a dict by round such as {1: 0.4, 2: 0.7},"
            f" not {excerpt(source)}"
        ) from None
    by_round: dict[int, float] = {}
    for label, value in pairs:
        number = as_count("a score's round", label)
        if number > logs.MOST_ROUNDS:
            raise FedcountError(f"a round must be at most {logs.MOST_ROUNDS:,}")
        if number in by_round:
            raise FedcountError(f"round {number:,} has two scores")
        by_round[number] = math.nan if value is None else _as_score(value)
    if not _finite(by_round):
        raise FedcountError("there are none")
    return Scores(None, _finite(by_round))


def _as_score(value: Any) -> float:
    """Returns any library's number as a float, a tensor of one element included."""
    try:
        if not isinstance(value, str | bytes | bool):
            return float(value)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        pass
    raise WrongKindError(f"a score must be one number, not {excerpt(value)}")


def _own(value: Compared, wanted: str | None, entry: str) -> Scores:
    scores = own_scores(value)
    if not scores:
        why = "it has no scores"
        if is_predicted(value):
            why = "a rehearsal without data has no scores of its own"
        raise FedcountError(
            f"{why}; give the log of a training run in scores (--scores in the command)"
        )
    found = list(scores)
    name = names.chosen_score(wanted, found, entry, f"its scores are {names.listed(found)}")
    is_cut_short = isinstance(value, Run) and (
        value.stopped or runs.is_projected(value) or not value.complete
    )
    return Scores(name, scores[name], is_numbered=True, is_cut_short=is_cut_short)


def _by_number(scores: Scores, labels: Sequence[object]) -> Scores:
    """Renumbers scores that are given by a `Meter`'s own labels of rounds, such as 5, 10 and 15."""
    numbers: dict[object, int] = {0: 0}
    numbers.update((label, number) for number, label in enumerate(labels, 1))
    if not all(key in numbers for key in scores.by_round):
        return scores
    by_round = {numbers[key]: score for key, score in scores.by_round.items()}
    if by_round.keys() == scores.by_round.keys():
        return scores
    # Numbers from 1 are nearly all among labels from 0 too, so there a match shows nothing.
    if labels[0] == 0 and labels[-1] == len(labels) - 1:
        warning = (
            "its Meter's rounds are labelled from 0, but a score that is given at r is taken to"
            " come after r rounds; if the scores have those labels, add 1 to each, as round_column"
            " does with NAME+1"
        )
        return scores._replace(warnings=(*scores.warnings, warning))
    return scores._replace(by_round=_finite(by_round), counted_from_0=None, is_numbered=True)


def _with_round_0_settled(scores: Scores, length: int | None) -> Scores:
    """Returns `scores`, with a warning if their round 0 may be the first round.

    A 0 is read as the state before training. A log that ends one round short of the run is refused.
    """
    column, last = scores.counted_from_0, max(scores.by_round)
    is_from_0 = 0 in scores.by_round and last + 1 == length
    if is_from_0 and scores.name is None and not (scores.is_numbered or scores.warnings):
        warning = (
            f"its scores go from round 0 to {last:,} and the run has {last + 1:,}; a score at 0 is"
            " taken to come before any round, so give the first round's score at 1"
        )
        return scores._replace(warnings=(warning,))
    if column is None or last == length:
        return scores
    if last + 1 == length:
        raise FedcountError(
            f"the log's column {excerpt(column)} goes from 0 to {last:,} and the run has"
            f" {units.plural(last + 1, 'round')}, so its 0 may be the first round;"
            f" {logs.how_to_count(column)}"
        )
    warning = (
        f"the score where {excerpt(column)} is 0 is taken to come before any round; to settle"
        f" that, {logs.how_to_count(column)}"
    )
    return scores._replace(warnings=(*scores.warnings, warning))


def _check_end(scores: Scores, value: Compared, length: int | None) -> None:
    """Refuses a score after the last round, unless the run is projected and so can go on."""
    last = max(scores.by_round)
    if length is None or last <= length or (isinstance(value, Run) and runs.is_projected(value)):
        return
    advice = "give more rounds, or none"
    if isinstance(value, Run):
        advice = "check that the scores are of this run, and count its rounds"
    if isinstance(value, Run) and value.stopped:
        advice = f"to project it, rehearse it with --rounds {last}"
    raise FedcountError(
        f"there is a score at round {last:,}, past the end of its"
        f" {units.plural(length, 'round')}; {advice}"
    )


def _with_target_checked(scores: Scores, target: Target | None) -> Scores:
    """Warns of, or refuses, a target that the first score already meets.

    Such a target is usually in another unit than the scores, or is meant for a loss.
    """
    first = next(iter(scores.by_round.values()))
    if target is None or not target.is_reached_by(first):
        return scores
    doubt = (
        f"its first score, {target.written(first)}, is {target.in_words()} already; a target is"
        ' in the unit of the scores, and one for a loss is written as "<=0.3"'
    )
    # A share can't be above 1, so these are percentages or losses.
    if 0 < target.value < 1 < first:
        raise FedcountError(doubt)
    has_later_scores = len(scores.by_round) > 1
    return scores._replace(warnings=(*scores.warnings, doubt)) if has_later_scores else scores


def _common_name(by_entry: Mapping[str, Scores], wanted: Mapping[str, str]) -> str:
    """Returns what the scores are called together. Unless the user chose, they must be alike."""
    found = {
        entry: name
        for entry, scores in by_entry.items()
        if (name := names.score_in(scores.name or wanted.get(entry, ""), entry))
    }
    are_alike = len({names.words(name) for name in found.values()}) <= 1
    if are_alike and len(found) == len(by_entry):
        return next(iter(found.values()))
    if len(wanted) == len(by_entry) and len(set(wanted.values())) == 1:
        return next(iter(wanted.values()))
    if are_alike:
        return next(iter(found.values()), "score")
    if not wanted:
        raise FedcountError(
            f"the entries have different scores, {names.listed(list(found.values()))}; name one"
            " with score (--score in the command), or one for each entry"
        )
    return "score"

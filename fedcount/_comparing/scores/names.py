"""Tells from their names which columns count rounds, and which has the score that is wanted."""

import enum
import re
from collections.abc import Sequence

from fedcount._core.errors import FedcountError, excerpt, some

_MOST_LISTED = 40
_STEM_LETTERS = 3


class Counter(enum.IntEnum):
    """What a column counts, from the likeliest to be the round to the least."""

    ROUND = enum.auto()
    EPOCH = enum.auto()
    STEP = enum.auto()


# Any other word may make the column a measure, as in "time_per_round" or "local_epochs".
_WHOSE = r"((server|comm|communication|global|fl|federated|current|train|training|trainer) ?)*"
_COUNTERS = {
    # TFF's CSVFileReleaseManager calls the round "key".
    Counter.ROUND: rf"key|{_WHOSE}rounds?",
    Counter.EPOCH: rf"{_WHOSE}epochs?",
    Counter.STEP: rf"{_WHOSE}(steps?|iter|iterations?)",
}
_NUMBER_WORD = re.compile(r" ?(num|number|no|nr|id|idx|index)$")
# The clocks of TensorBoard and wandb, and what wandb's export adds to each series.
_BOOKKEEPING = re.compile(r"(?is)wall[ _]time|_runtime|_timestamp|.*__(min|max)|.* - _step")
# The names of a column that doesn't say which score it has, as in TensorBoard's download.
_UNNAMED = ("value", "score")


def words(name: str) -> str:
    """Returns the words of a name in lower case, with one space between them."""
    return " ".join(re.findall(r"[^\W_]+", name.casefold()))


def counter_of(column: str) -> Counter | None:
    """Returns what a column counts, or `None` if its name is not that of a counter."""
    name = _NUMBER_WORD.sub("", words(column[:100]))
    return next((kind for kind, form in _COUNTERS.items() if re.fullmatch(form, name)), None)


def may_be_score(column: str) -> bool:
    return not (counter_of(column) or _BOOKKEEPING.fullmatch(column))


def equal_to(wanted: str, names: Sequence[str]) -> list[str]:
    """Returns the names that are `wanted`, or else those with its words in any letter case."""
    same = [name for name in names if name == wanted]
    return same or [name for name in names if words(name) == words(wanted)]


def scores_matching(wanted: str | None, names: Sequence[str], entry: str) -> list[str]:
    """Returns the names that fit best. Where they are not exactly one, the score is in doubt.

    Args:
      wanted: The score's name, or the end of it, as "accuracy" is of "eval/accuracy".
      names: A log's columns, or the names of a run's scores.
      entry: The entry whose score it is. A log of several methods has a column named after each.
    """
    if wanted is not None and (found := equal_to(wanted, names)):
        return found
    possible = list(filter(may_be_score, names))
    found = possible if wanted is None else _ending_in(wanted, possible)
    if not found:
        return equal_to(entry, possible) or [name for name in possible if words(name) in _UNNAMED]
    # wandb's export heads a column "RUN - SCORE".
    own = [name for name in found if words(name.rsplit(" - ", 1)[0]) == words(entry)]
    same = [name for name in own if wanted and words(name.rsplit(" - ", 1)[-1]) == words(wanted)]
    return same or own or found


def _ending_in(wanted: str, names: Sequence[str]) -> list[str]:
    """Returns the names that end in `wanted`, and if there are any, the others with its stem.

    So "top5_accuracy" is not taken for "accuracy" where there is an "acc" too.
    """
    ending = words(wanted)
    if not any(words(name).endswith(f" {ending}") for name in names):
        return []
    stem = ending.rpartition(" ")[2][:_STEM_LETTERS]
    is_alike = re.compile(rf"\b{re.escape(stem)}").search
    return [name for name in names if is_alike(words(name))]


def score_in(column: str, entry: str) -> str:
    """Returns the score's name in a column's name, or "" if that doesn't say which score it is."""
    name = column.rsplit(" - ", 1)[-1]
    return "" if words(name) in (*_UNNAMED, words(entry)) else name


def chosen_score(wanted: str | None, names: Sequence[str], entry: str, listing: str) -> str:
    """Returns the one name that fits, or raises an error that ends with `listing`."""
    found = scores_matching(wanted, names, entry)
    if len(found) == 1:
        return found[0]
    if wanted is None:
        problem = "the score is in doubt"
    elif found:
        problem = f"the score {excerpt(wanted)} may be {listed(found)}"
    else:
        problem = f"there is no score {excerpt(wanted)}"
    raise FedcountError(f"{problem}; name one with score (--score in the command); {listing}")


def listed(names: Sequence[str]) -> str:
    return some([repr(name[:200]) for name in names], _MOST_LISTED)

"""A judged limit in sentences: why it fails, and what its figure rests on."""

from collections.abc import Iterable, Iterator

from fedcount._core import run as runs
from fedcount._core import units
from fedcount._core.basis import DECLARED_WIDTH
from fedcount._core.text import visible
from fedcount._limits.results import Figure, Outcome, Result, Verdict
from fedcount._limits.table import Extent
from fedcount._report.runs import clients_in_words
from fedcount._report.verdicts import tensors


def amount(result: Result, number: int, exact: bool = True) -> str:
    """Writes a number in the unit of the result's limit."""
    return (units.size if result.limit.unit == "bytes" else units.count)(number, exact)


def figure_and_bound(result: Result) -> tuple[str, str]:
    """Writes the figure and the limit, in whole bytes where rounding would hide the gap."""
    figure, bound = result.figure, result.bound
    if figure.most is None and not figure.least:
        return "?", amount(result, bound)
    # Of a figure that has two bounds, the upper one is what holds a limit.
    is_upper = result.passed and not figure.exact
    number = (figure.most or 0) if is_upper else figure.least
    is_exact = figure.exact or is_upper
    texts = amount(result, number, is_exact), amount(result, bound)
    if number != bound and amount(result, number) == texts[1]:
        texts = f"{units.count(number, is_exact)} B", f"{bound:,} B"
    mark = "≤ " if is_upper else "≈ " if figure.projected and figure.exact else ""
    return mark + texts[0], texts[1]


def headline(result: Result) -> str:
    """Says how a limit fails, without its `doubt`."""
    figure, limit = result.figure, result.limit
    if limit.extent is Extent.CLEAR and figure.least:
        return f"{result.key}: {units.plural(figure.least, 'tensor')} sent up in the clear"
    written, bound = figure_and_bound(result)
    details = ", ".join(filter(None, (figure.measure.qualifier, figure.place)))
    opening = f"{result.key}: {limit.what} is {'unknown' if written == '?' else written}"
    opening += f" ({details})" if details else ""
    if result.verdict is Verdict.UNKNOWN:
        reason = "" if result.doubt else "an unknown size makes "
        verb = "is " if result.doubt else ""
        return f"{opening}; {reason}the limit of {bound} {verb}unprovable"
    gap = amount(result, abs(figure.least - result.bound), figure.exact)
    side = "under the minimum" if limit.is_minimum else "over the limit"
    return f"{opening}, {side} of {bound} by {gap}"


def message(result: Result) -> str:
    """Returns all that is said of one limit that fails, with a line for each heavy tensor."""
    text = headline(result)
    if result.doubt:
        text += f": {result.doubt}"
    listing = tensors.listing([result])
    if listing.rows:
        is_too_large = result.verdict is Verdict.BROKEN and result.limit.extent is not Extent.CLEAR
        text += f"; {listing.title}:" if is_too_large else ":"
    lines = ("  " + "  ".join(filter(None, row)) for row in listing.rows)
    return "\n".join(map(visible, [text, *lines, *left_out([result])]))


def failure_text(outcome: Outcome) -> str:
    """Returns an assertion's message: each limit that failed, and what the figures rest on."""
    failures = [message(result) for result in outcome.results if not result.passed]
    return "\n".join([*failures, *(f"{visible(note)}." for note in rests_on(outcome))])


def of_scalars(count: Figure, verdict: Verdict, low: float, high: float) -> str:
    """Returns the message of `assert_aggregated_scalar_count`."""
    wanted = f"expected {low:,} <= n < {high:,}"
    if verdict is Verdict.BROKEN:
        side = "too many" if count.least >= high else "too few"
        number = units.count(count.least, count.exact)
        return f"{number} scalars are aggregated, which is {side}: {wanted}"
    reason = count.doubt or "the rest is unknown"
    return f"{wanted}, which is unprovable: there are at least {count.least:,}, and {reason}"


def rests_on(outcome: Outcome) -> list[str]:
    """Returns a note on the run, if the source is one, and the others that bear on a verdict."""
    notes = list(outcome.notes)
    if outcome.has_declared_width:
        notes.append(DECLARED_WIDTH[0].lower() + DECLARED_WIDTH[1:].removesuffix("."))
    if (run := outcome.run) is None:
        return notes
    if not run.data and not any("predicted" in note for note in notes):
        notes.insert(0, "the figures are predicted")
    is_cut = runs.provenance(run).next_round and not runs.why_unsteady(run)
    if is_cut and run.rehearsed_rounds == 1:
        notes.append("one round can't show whether a reply grows; raise stop_after")
    return [f"{clients_in_words(run)}; {_rounds_in_words(run)}", *notes]


def _rounds_in_words(run: runs.Run) -> str:
    text = units.plural(run.rounds, "round")
    is_cut = run.stopped or runs.provenance(run).next_round
    if run.planned_rounds not in (None, run.rounds):
        text += f" (the program plans {run.planned_rounds:,})"
    elif runs.is_projected(run) and run.planned_rounds:
        text += " (as the program plans)"
    elif runs.is_projected(run):
        text += " (as given; the program's own number is unknown)" if is_cut else " (as given)"
    if not runs.is_projected(run):
        return f"{text}, stopped early" if is_cut else text
    if runs.why_unsteady(run):
        return f"{text}, with {run.rehearsed_rounds:,} rehearsed"
    return f"{text}, projected (≈) from the first {run.rehearsed_rounds:,}"


def left_out(results: Iterable[Result]) -> list[str]:
    """Returns a note on what the globs kept out of the figures, if they did."""
    amounts = [
        f"{units.size(*result.left_out)} from {result.key}"
        for result in results
        if result.left_out is not None
    ]
    return [f"the globs left out {', '.join(amounts)}"] if amounts else []


def on_the_wire(results: Iterable[Result]) -> Iterator[str]:
    """Yields a note for each limit that holds on the tensors, and wouldn't on the wire."""
    for result in results:
        if result.is_broken_on_the_wire:
            yield (
                f"{result.key} holds on the tensors, but on the wire it is"
                f" {units.size(result.wire_bytes)}, over the limit of {units.size(result.bound)};"
                " if the limit is on what is transmitted, set wire"
            )

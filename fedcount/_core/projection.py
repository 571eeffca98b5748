"""The signs that the rounds which were not rehearsed differ from the last that was."""

from collections.abc import Callable

from fedcount._core import units
from fedcount._core.inventory import Inventory
from fedcount._core.run import Run, grounds
from fedcount._core.run import rehearsed_spans as spans
from fedcount._core.tensor import Tensor

# Rounds whose bytes differ by less than this share are taken for alike. A round's number, written
# as text, gains a digit now and then.
_NOISE = 0.05


def heavier_opening(
    run: Run, is_kept: Callable[[Tensor], bool] | None = None, *, than_all: bool = False
) -> str | None:
    """Says how the next round opens heavier than the last rehearsed one, or than all, if it does.

    A message is held to the heaviest of its type, or else to all that a client got in a round.
    """
    seen, last = grounds(run).next_round, run.rehearsed_rounds
    if seen is None or not last or not spans(run):
        return None
    rounds = spans(run) if than_all else spans(run)[-1:]
    payloads = {id(sent): sent for span in rounds for _, sent in span.payloads}.values()
    downs = [t for sent in payloads for t in sent.transfers if t.direction == "down"]
    for message in sorted(seen.opening, key=lambda message: -message.tensors.bytes):
        alike = [
            *{id(t.tensors): t.tensors for t in downs if t.intrinsic == message.intrinsic}.values()
        ]
        before = [one.where(is_kept) for one in alike or [sent.down for sent in payloads]]
        now, most = message.tensors.where(is_kept), max(one.bytes for one in before)
        if not all(one.exact for one in before):
            continue
        grew = _model_bytes(now) > max(map(_model_bytes, before)) or now.bytes > most * (1 + _NOISE)
        if grew or not now.exact:
            which = "the rounds before" if than_all and last > 1 else f"round {last:,}"
            return (
                f"round {last + 1:,} was not rehearsed, but it opens with"
                f" {units.size(now.bytes, now.exact)} for a client, where {which} had"
                f" {units.size(most)}"
            )
    return None


def _model_bytes(tensors: Inventory) -> int:
    return tensors.where(role="model").bytes

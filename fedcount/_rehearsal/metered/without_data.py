"""The hooks of a script with a `Meter`, in a rehearsal without data.

The meter hands each message back as it came, so no mark has to cross anything.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

from fedcount._core.app_files import AppFiles
from fedcount._core.inventory import Inventory
from fedcount._core.loaded import is_a
from fedcount._core.tensor import Tensor
from fedcount._no_data import child, marks, notes, parties, placeholders, program, verdicts
from fedcount._no_data.blame import failed
from fedcount._no_data.child import run_source
from fedcount._no_data.guesses import GUESSES
from fedcount._no_data.ledger import LEDGER
from fedcount._no_data.library_call import Call
from fedcount._no_data.library_hooks import Action, Library
from fedcount._no_data.names import listing
from fedcount._no_data.setting import Setting
from fedcount._no_data.unknown import NeedsDataError, is_unknown, unknown
from fedcount._runs.meter_events import Count
from fedcount._runs.prediction_events import ClientsDrawn, UnknownSize, Verdict

__all__ = ["failed", "install", "measured", "run_source"]


_unknown_verdicts: set[Verdict] = set()
_DRAWS = listing(
    ("random.Random", "sample choice choices shuffle"),
    ("numpy.random.RandomState numpy.random.Generator", "choice permutation shuffle"),
)


def install(setting: Setting, own: AppFiles, emit: Callable[[Any], None]) -> None:
    child.install(
        setting, own, emit, Library(_rule, attribute=_attribute, never_stood_in=("fedcount",))
    )


def _attribute(owner: Any, name: str) -> Any:
    """A meter's totals are unknown once a size is, so a loop that stops at a budget is a test."""
    is_total = name == "recorded" and is_a(owner, "fedcount", "Meter")
    return unknown("result") if is_total and (_unknown_verdicts or GUESSES.sizes) else None


def _rule(call: Call) -> Action | None:
    """Lets a draw among the clients run, unmarked. The parent sees whether they differ in size."""
    if not LEDGER.has_marks or not call.args or not _DRAWS.has(call) or parties.current().loops:
        return None
    if not _are_like_clients(call.args[0]) or marks.source_in(call.arguments[1:]):
        return None
    notes.report(ClientsDrawn(program.current_line()))
    return call.run


def _are_like_clients(things: Any) -> bool:
    """Whether they are objects of the program's own classes that hold models of equal shapes."""
    if not isinstance(things, list | tuple) or is_unknown(things):
        return False
    if not all(program.is_own(type(one)) and hasattr(one, "__dict__") for one in things):
        return False
    outlines = {_shapes_of_first_model(one) for one in things}
    return len(outlines) == 1 and () not in outlines


def _shapes_of_first_model(client: Any) -> tuple[Any, ...]:
    model = next(filter(marks.is_model, vars(client).values()), None)
    return tuple(getattr(one, "shape", None) for one in marks.parts(model, False))


def measured(
    message: Any, count: Count, *, round: Any, client: Any, name: Any, bits: Any, sparse: Any
) -> tuple[Inventory, Verdict, Hashable, Hashable]:
    """Returns a message's tensors, what is unknown of them, and plain labels for it."""
    if not LEDGER.has_marks:
        return count(message, bits, sparse), Verdict(), round, client
    if marks.holds_unknown(name) or marks.source_in(sparse):
        raise NeedsDataError("the data decides the kind of a message")
    child.end_turn()
    replaced: list[Any] = []
    plain_message = verdicts.with_placeholders(message, replaced)
    dense = count(plain_message, None, False)
    has_made_up_bits = marks.source_in(bits)
    tensors = count(plain_message, 1 if has_made_up_bits else bits, sparse)
    sizes = list(_of_placeholders(dense, replaced, keeps_shapes=bits is None and not sparse))
    if has_made_up_bits or (bits == "entropy" and marks.source_in(message)):
        sizes += _unknown_here(one for one in tensors if one.role != "state")
    elif sparse and marks.source_in(message):
        # A bitmask has a bit for each element, whatever its value is.
        fixed = {f"{one.path}{end}".lstrip("/") for one in dense for end in ("", "/mask")}
        sizes += _unknown_here(one for one in tensors if one.path not in fixed)
    verdict = Verdict(tuple(sizes), verdicts.line_of_choice([round, client]))
    _unknown_verdicts.update({verdict} - {Verdict()})
    return tensors, verdict, _label(round), _label(client)


def _of_placeholders(
    tensors: Inventory, replaced: list[Any], *, keeps_shapes: bool
) -> Iterator[UnknownSize]:
    for tensor in tensors:
        if tensor.shape and placeholders.stands_for(tensor.shape):
            size = verdicts.unknown_size(tensor.path, verdicts.stand_in_for(tensor.shape, replaced))
            yield size if keeps_shapes else size._replace(shape=None)


def _unknown_here(tensors: Iterable[Tensor]) -> list[UnknownSize]:
    return [UnknownSize(one.path, program.current_line()) for one in tensors]


def _label(value: Any) -> Any:
    """Returns a plain label. One that the data decides is the same in every turn of its loop."""
    return "?" if marks.holds_unknown(value) else marks.plain_nest(value)

"""The hooks of a script with a `Meter`, in a rehearsal without data.

The meter hands each message back as it came, so no mark has to cross anything.
"""

from collections.abc import Callable, Hashable
from typing import Any

from fedcount._core.app_files import AppFiles
from fedcount._core.inventory import Inventory
from fedcount._no_data import child, marks, placeholders, program, verdicts
from fedcount._no_data.blame import failed
from fedcount._no_data.child import run_source
from fedcount._no_data.ledger import LEDGER
from fedcount._no_data.library_hooks import Library
from fedcount._no_data.setting import Setting
from fedcount._no_data.unknown import NeedsDataError
from fedcount._runs.meter_events import Count
from fedcount._runs.prediction_events import UnknownSize, Verdict

__all__ = ["failed", "install", "measured", "run_source"]


def install(setting: Setting, own: AppFiles, emit: Callable[[Any], None]) -> None:
    child.install(setting, own, emit, Library(never_stood_in=("fedcount",)))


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
    follows_values = (sparse or bits == "entropy") and marks.source_in(message)
    if follows_values or marks.source_in(bits):
        tensors = count(plain_message, None, False)
        sized = (one for one in tensors if one.role != "state")
        sizes = [UnknownSize(one.path, program.current_line()) for one in sized]
    else:
        tensors = count(plain_message, bits, sparse)
        sizes = []
    for tensor in tensors:
        if tensor.shape and placeholders.stands_for(tensor.shape):
            sizes.append(verdicts.unknown_size(tensor.path, replaced[(tensor.shape[-1] or 0) - 1]))
    verdict = Verdict(tuple(sizes), verdicts.line_of_choice([round, client]))
    return tensors, verdict, _label(round), _label(client)


def _label(value: Any) -> Any:
    """Returns a plain label. One that the data decides is the same in every turn of its loop."""
    return "?" if marks.holds_unknown(value) else marks.plain_nest(value)

"""The lines under the table of an `Inventory`."""

from collections.abc import Iterator

from fedcount._core import units
from fedcount._core.inventory import Inventory, has_exact_bytes, is_module, knows_trainable
from fedcount._core.tensor import PLACEMENTS, ROLES, Tensor

# How many times the weights that train a state_dict must be, for that to be remarked on.
_MUCH_MORE = 1.2
# The least part of the excess that a cause must be, to be named.
_NOTABLE = 0.05


def sides(inventory: Inventory) -> dict[str, Inventory]:
    """Returns a signature's parameter and its result, or nothing for any other inventory."""
    tops = inventory.group_by(lambda tensor: tensor.path.partition("/")[0])
    return tops if list(tops) == ["parameter", "result"] else {}


def notes(inventory: Inventory, names_dtype: bool) -> Iterator[str]:
    if is_module(inventory):
        yield from _unknowns(inventory)
        yield from _of_module(inventory, names_dtype)
        return
    halves = sides(inventory)
    for side, half in halves.items():
        yield f"The signature's {side}:"
        yield from (f"- {line}" for line in _by_role(half, names_dtype))
    if not halves:
        yield from _by_role(inventory, names_dtype)
    elif all(half.where(placement="server") for half in halves.values()):
        yield "The total adds the two. For the server's state against a client, use `payload`."
    yield from _unknowns(inventory)


def _amount(inventory: Inventory, noun: str) -> str:
    is_known = has_exact_bytes(inventory)
    size = units.size(inventory.bytes, is_known) if is_known or inventory.bytes else "size unknown"
    if inventory.unspecified_tensors and not inventory.elements:
        return f"an unknown number of {noun}s" + (f" ({size})" if inventory.bytes else "")
    elements = units.bound(
        units.plural(inventory.elements, noun), not inventory.unspecified_tensors
    )
    return f"{elements} ({size})"


def _parameters(model: Inventory, names_dtype: bool) -> str:
    return _amount(model, "parameter") + (f" in {model[0].dtype}" if names_dtype and model else "")


def _by_role(inventory: Inventory, names_dtype: bool) -> Iterator[str]:
    if model := inventory.where(role="model"):
        headline = _parameters(model, names_dtype)
        if knows_trainable(model):
            trainable = model.where(trainable=True)
            is_exact = not trainable.unspecified_tensors and not model.where(trainable=None)
            count = (
                "all" if len(trainable) == len(model) else units.count(trainable.elements, is_exact)
            )
            headline += f", {count} trainable"
        yield headline
    for role in ROLES[1:]:
        if held := inventory.where(role=role):
            yield f"{role}: {_amount(held, 'element')}"
    for placement in PLACEMENTS:
        if held := inventory.where(placement=placement):
            where = "at the server" if placement == "server" else "at each client"
            yield f"{where}: {_amount(held, 'element')}"


def _unknowns(inventory: Inventory) -> Iterator[str]:
    if unknown := sum(tensor.bytes is None for tensor in inventory):
        yield f"The size of {units.plural(unknown, 'tensor')} is unknown, and shown as ?."
        yield "Totals are lower bounds, and shares are of the bytes that are known."


def _of_module(inventory: Inventory, names_dtype: bool) -> Iterator[str]:
    model, buffers = inventory.where(role="model"), inventory.where(role="buffer")
    sent = inventory.where(lambda tensor: tensor.role != "state")
    knows = not model.where(trainable=None)
    trainable = model.where(trainable=True) if knows else model
    if state := inventory.where(role="state"):
        yield f"state, which isn't sent: {_amount(state, 'element')}"
    yield _parameters(model, names_dtype)
    if knows:
        yield f"trainable: {_amount(trainable, 'parameter') if trainable else 'none'}"
    else:
        yield "trainable: unknown, as a state_dict doesn't say"
    yield f"buffers: {_amount(buffers, 'element') if buffers else 'none'}"
    yield f"state_dict() sends: {_amount(sent, 'element')}"
    needed = trainable or model
    if has_exact_bytes(sent) and sent.bytes >= _MUCH_MORE * needed.bytes > 0:
        causes = {
            "frozen weights": model.bytes - needed.bytes,
            "second copies of tied weights": inventory.where(role="duplicate").bytes,
            "masks": buffers.where(_is_mask).bytes,
            "buffers": buffers.where(lambda tensor: not _is_mask(tensor)).bytes,
        }
        least = _NOTABLE * (sent.bytes - needed.bytes)
        named = (f"{why} ({units.size(size)})" for why, size in causes.items() if size >= least)
        ratio = sent.bytes / needed.bytes
        yield (
            f"That is {ratio:,.{0 if ratio >= 10 else 1}f} times the size of the"
            f" {'trainable ' if knows and trainable else ''}parameters, as it holds"
            f" {' and '.join(named)}."
        )


def _is_mask(tensor: Tensor) -> bool:
    # GPT-2 calls its causal mask `attn.bias`.
    return "mask" in tensor.path.rpartition(".")[2] or tensor.path.endswith(".bias")

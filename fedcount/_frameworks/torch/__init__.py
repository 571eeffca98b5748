"""PyTorch's modules, tensors and optimizers, and the dicts that they are saved as."""

import itertools
import sys
import types
from collections.abc import ItemsView, Iterable, ValuesView
from typing import Any

from fedcount._core import limits
from fedcount._core.errors import FedcountError, WrongKindError, type_name
from fedcount._core.loaded import is_a
from fedcount._core.sources import Holder
from fedcount._core.tensor import Role, Tensor
from fedcount._frameworks import nests
from fedcount._frameworks.adapter import Adapter
from fedcount._frameworks.torch import deepspeed, fsdp, modules, ordinary, sent, tensors
from fedcount._roles import pytorch as rules
from fedcount._roles import sharding
from fedcount._roles.packing import subclasses
from fedcount._signatures.walk import Branch, Leaf

# What `parameters()` returns, what users wrap it in, and a state_dict's views. Any other
# iterator may be a data loader's.
_ITERABLES = (types.GeneratorType, filter, map, itertools.chain, ValuesView, ItemsView)


def _claim(value: object) -> Holder | None:
    torch = sys.modules["torch"]
    if isinstance(value, torch.nn.Module):
        return Holder(
            lambda: ordinary.inventory(value) or nests.Nest().inventory(value), type_name(value)
        )
    kinds = (torch.Tensor, torch.optim.Optimizer, *_ITERABLES)
    return nests.holder(value) if isinstance(value, kinds) else None


def _expand(value: Any, nest: nests.Nest) -> Leaf | Branch | None:
    torch = sys.modules["torch"]
    if isinstance(value, torch.Tensor):
        return _leaf(value, nest)
    if isinstance(value, dict):
        return _dict(value, nest)
    if isinstance(value, list | tuple):
        return nest.branch(value, value) if _are_named(value) else None
    if isinstance(value, torch.nn.Module):
        return _module(value, nest)
    if isinstance(value, torch.optim.Optimizer):
        return _optimizer(value, nest)
    if isinstance(value, _ITERABLES):
        return Branch([(None, _listed(value))])
    if isinstance(value, torch.ScriptObject):
        return _held(value, nest, "model", None)
    if isinstance(value, torch.dtype | torch.device):
        return Branch(())
    if isinstance(value, torch.Generator):
        return _leaf(value.get_state(), nest, "state")
    if is_a(value, "torch", "optim.lr_scheduler.LRScheduler") or is_a(value, "torch", "GradScaler"):
        return nest.leave_out(value)
    return None


def _leaf(
    tensor: Any, nest: nests.Nest, role: Role = "model", trainable: bool | None = None
) -> Leaf | Branch:
    # Only a Parameter's flag means anything: state_dict() clears it, and a loss has it set.
    if trainable is None and isinstance(tensor, sys.modules["torch"].nn.Parameter):
        trainable, nest.is_model = tensor.requires_grad, True
    nest.keep(tensor)
    leaf = tensors.leaf(tensor)._replace(role=role, trainable=trainable)
    if leaf.shape is None and fsdp.is_a_share(tensor):
        nest.warnings.append(fsdp.A_SHARE)
    if deepspeed.is_a_share(tensor) and not nest.is_message:
        nest.missing.append(deepspeed.A_SHARE)
    if not tensors.is_subclass(tensor):
        return leaf
    inner = tensors.inner_leaves(tensor)
    sizes = {key: Tensor(key, one.shape, one.dtype) for key, one in inner.items()}
    if not (found := subclasses.in_subclass(leaf.shape, leaf.dtype, sizes)):
        nest.warnings.append(rules.SUBCLASS)
        return leaf
    key, shape, dtype = found
    data = inner.pop(key)
    weight = leaf._replace(
        dtype=dtype, shape=shape, size=data.size or sizes[key].bytes, tie=data.tie
    )
    of_scales: Role = "buffer" if role == "model" else role
    scales = (
        (name, inner[name]._replace(role=of_scales, trainable=trainable and False))
        for name in sorted(inner)
    )
    return Branch([(None, weight), *scales])


def _module(module: Any, nest: nests.Nest) -> Branch:
    found = modules.members(module, with_other_ranks=not nest.is_message)
    nest.is_model = True
    nest.is_module = found.is_state_dict and not nest.path
    nest.state_dicts.add(nest.path)
    nest.warnings += found.warnings
    for name, settings in modules.quantizers(module):
        nest.quantizers["/".join(filter(None, (nest.path, name)))] = settings
    if fsdp.is_a_part(module):
        nest.missing.append(fsdp.A_PART)
    return Branch(
        (key, _held(member.value, nest, member.role, member.trainable))
        for key, member in found.by_key.items()
    )


def _optimizer(optimizer: Any, nest: nests.Nest) -> Branch:
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    if any("_fsdp_flattened" in vars(weight) for weight in weights):
        nest.missing.append(fsdp.AN_OPTIMIZER)
    if optimizer.state and not weights:  # Its state_dict() would raise.
        nest.missing.append("under ZeRO-3, an optimizer holds only this rank's share of its state")
        return Branch([("state", optimizer.state)], role="optimizer")
    return Branch([(None, optimizer.state_dict())], role="optimizer")


def _held(value: Any, nest: nests.Nest, role: Role, trainable: bool | None) -> Leaf | Branch:
    """Returns the tensors in one value of a `state_dict`, and passes over anything else in it."""
    torch = sys.modules["torch"]
    if isinstance(value, torch.Tensor):
        return _leaf(value, nest, role, trainable)
    if isinstance(value, torch.ScriptObject):
        value = modules.packed_state(value)
    if nests.is_array(value):
        return nests.leaf_of(value)._replace(role=role, trainable=trainable)
    fields = nests.fields_of(value) or ()
    return nest.branch(value, ((name, _held(item, nest, role, trainable)) for name, item in fields))


def _dict(mapping: dict[Any, Any], nest: nests.Nest) -> Branch | None:
    if rules.is_optimizer_state(mapping):
        if isinstance(mapping["state"], dict) and not mapping["state"]:
            nest.warnings.append(rules.NO_STATE_YET)
            return Branch(())
        return nest.branch(mapping, nests.fields_of(mapping) or ())._replace(role="optimizer")
    if cause := sharding.why_partial(mapping):
        nest.missing.append(cause)
    if sharding.is_deepspeed_checkpoint(mapping) and isinstance(mapping["module"], dict):
        return _deepspeed_checkpoint(mapping, nest)
    if isinstance(next(iter(mapping), None), sys.modules["torch"].Tensor):
        # An optimizer's `state`, whose keys are the weights themselves.
        slots = nest.branch(mapping, ((None, item) for item in mapping.values()))
        return slots._replace(role="optimizer")
    if isinstance(getattr(mapping, "__dict__", {}).get("_metadata"), dict):
        nest.is_model, nest.is_module = True, not nest.path
        nest.state_dicts.add(nest.path)
    return None


def _deepspeed_checkpoint(checkpoint: dict[Any, Any], nest: nests.Nest) -> Branch:
    """Gives the empty tensors under "module" the shapes that are listed beside it."""
    declared = sharding.declared_in(checkpoint, lambda one: one if isinstance(one, dict) else None)
    module = checkpoint["module"].copy()
    for key, value in module.items():
        if key in declared and getattr(value, "shape", None) == (0,):
            shape, original = declared[key]
            module[key] = Leaf(tensors.dtype_name(value.dtype), tuple(shape), tie=original)
    if sharding.experts_left_out(checkpoint, module):
        nest.missing.append("DeepSpeed keeps each expert in a file of its own")
    nest.is_model = True
    nest.state_dicts.add("/".join(filter(None, (nest.path, "module"))))
    fields = checkpoint | {"module": module}
    if shares := fields.get(sharding.SHARES):
        fields[sharding.SHARES] = Branch([(None, shares)], role="duplicate")
    return nest.branch(checkpoint, nests.fields_of(fields) or ())


def _are_named(items: Any) -> bool:
    """Whether `items` are (name, tensor) pairs, as `named_parameters()` gives them."""
    tensor = sys.modules["torch"].Tensor
    return bool(items) and all(
        type(item) is tuple
        and len(item) == 2
        and isinstance(item[0], str)
        and isinstance(item[1], tensor)
        for item in items
    )


def _listed(iterable: Iterable[Any]) -> list[Any]:
    iterator = iter(iterable)
    items = list(itertools.islice(iterator, 1))
    if not items:
        raise FedcountError(
            "the iterator yields nothing; it can be read only once, so call `parameters()`"
            " again, or pass the module"
        )
    if not isinstance(items[0], sys.modules["torch"].Tensor) and not _are_named(items):
        raise WrongKindError(
            f"the iterator yields {type_name(items[0])}; only one of PyTorch's tensors is read,"
            " such as `parameters()`"
        )
    items += itertools.islice(iterator, limits.TENSORS.most)
    return items


def _revise(found: list[Tensor], nest: nests.Nest) -> list[Tensor]:
    revised, warnings = rules.revised(found, nest.ties, nest.state_dicts)
    nest.warnings += warnings
    # Experts that have their keys are checked against their gate instead.
    if deepspeed.A_SHARE in nest.missing and any(sharding.EXPERTS in t.path for t in found):
        nest.missing = [cause for cause in nest.missing if cause != deepspeed.A_SHARE]
    nest.is_model = nest.is_model or any(map(rules.is_of_a_layer, revised))
    return nest.unpacked(revised)


ADAPTER = Adapter(
    claim=_claim, expand=_expand, revise=_revise, sent=sent.branch, plain_address=sent.plain_address
)

"""Skips a library's call, and does to its operands whatever the call might have done."""

from typing import Any

from fedcount._no_data import callbacks, library_hooks, marks, outcomes, parties, program
from fedcount._no_data.ledger import LEDGER, Source
from fedcount._no_data.library_call import Call
from fedcount._no_data.made_up import Int, Made
from fedcount._no_data.unknown import NeedsDataError, Unknown, make_unknown, named, unknown

# Handing these an unknown leaves nothing of it in their objects, and draws no random number.
_STATELESS = ("builtins", "numpy", "math", "random", "logging", "re", "pathlib", "jax", "jaxlib")
_HARMLESS_SETTERS = frozenset(
    """set_num_threads set_num_interop_threads set_grad_enabled set_seed set_random_seed set_device
    set_rng_state set_detect_anomaly set_memory_growth set_visible_devices set_value""".split()
)
_RESIZES_IN_PLACE = ("resize", "resize_", "resize_as_", "set_")


def skip(call: Call) -> Any:
    """Returns an unknown for the call's result."""
    if call.name in _RESIZES_IN_PLACE and marks.is_array(call.owner):
        raise NeedsDataError("an array takes its shape from the data")
    is_setter = (
        call.name.startswith("set_") and not call.is_method and call.name not in _HARMLESS_SETTERS
    )
    if is_setter and call.library in marks.LAYER_LIBRARIES:  # Such as of the default dtype.
        raise NeedsDataError(f"the data decides what {call.origin} sets")
    is_data = isinstance(call.function, Unknown) and call.function._kind == "data"
    if is_data or (call.library not in (*_STATELESS, "") and call.source is Source.DATA):
        parties.current().fresh_generators.clear()
    for operand in call.operands:
        library_hooks.ask("skipped_with", operand)
    callbacks.run_handed(call)
    if (answer := library_hooks.ask("skipped", call)) is not None:
        return answer
    causes = _causes(call)
    models = _models_among(call.operands)
    _alter_models(call, models, causes)
    _alter_arguments(call, causes)
    _alter_owner(call, models, causes)
    outcome = call.written[0] if call.written else outcomes.of(call, causes)
    if isinstance(outcome, Unknown):
        if models and models[0] is not call.owner:
            vars(outcome)["model"] = models[0]  # As a trainer has it.
        library_hooks.ask("after_skip", call, outcome)
    return outcome


def _models_among(things: Any) -> list[Any]:
    objects = (one for one in marks.leaves(things) if hasattr(one, "__dict__"))
    return [one for one in objects if not isinstance(one, Made) and marks.is_model(one)]


def _causes(call: Call) -> list[Any]:
    counts = [one for one in call.marked if type(one) is Int]
    if call.unknowns:  # A marked array that goes with an unknown says nothing of its shape.
        return [call.function, *call.unknowns, *counts]
    return [call.function, *counts, *map(marks.source_of, call.marked)]


def _alter_models(call: Call, models: list[Any], causes: list[Any]) -> None:
    """Gives the models new values, and unknown shapes unless a library vouches for the call."""
    keeps_shapes = bool(models) and library_hooks.ask("keeps_models", call)
    for model in models:
        if not keeps_shapes:
            make_unknown(model, *causes)
        elif model is not call.owner or not hasattr(model, "forward") or "load" in call.name:
            marks.perturb(model)  # PyTorch's own forward pass leaves the weights as they are.


def _alter_arguments(call: Call, causes: list[Any]) -> None:
    """Marks the arguments that a skipped call may have changed.

    A library that isn't known to leave its arguments alone may fill any array or list.
    """
    marks.perturb(call.written)
    if not call.package or call.package in library_hooks.listed("read_only"):
        return
    marks.perturb([one for one in call.arguments if not marks.is_model(one)])
    if not library_hooks.ask("keeps_models", call):
        for argument in call.arguments:
            if isinstance(argument, marks.GROWING) and not marks.is_model(argument):
                make_unknown(argument, *causes)
            elif program.is_own(type(argument)):
                _alter_models(call, _models_among(getattr(argument, "__dict__", {})), causes)


def _alter_owner(call: Call, models: list[Any], causes: list[Any]) -> None:
    owner = call.owner
    if isinstance(owner, Unknown):
        for original in LEDGER.possible_aliases.get(owner) or ():
            if not marks.is_array(original):
                make_unknown(original, *causes)
            elif call.written:
                marks.perturb(original)
    elif call.is_method and not models and not marks.is_array(owner):
        library = type(owner).__module__.partition(".")[0]
        if library not in _STATELESS:
            LEDGER.replace(owner, named(unknown("result", *causes), _origin_of_instance(call)))


def _origin_of_instance(call: Call) -> str:
    return f"{call.origin}()" if call.name == "__init__" else ""

"""Hydra and OmegaConf, which copy the lists that they get, and store only plain numbers."""

from typing import Any

from fedcount._core.loaded import is_a
from fedcount._no_data import marks
from fedcount._no_data.library_call import Call
from fedcount._no_data.library_hooks import Action, Library
from fedcount._no_data.names import listing
from fedcount._no_data.unknown import as_unknown


def rule(call: Call) -> Action | None:
    if call.library != "hydra":
        return None
    return Call(call.function, _copyable(call.args), _copyable(call.kwargs)).run


def _copyable(value: Any) -> Any:
    """Returns a nest in which each container of unknown size has given way to its unknown."""
    if type(value) not in (list, tuple, dict):
        return value
    if (stand_in := as_unknown(value)) is not None:
        return stand_in
    if isinstance(value, dict):
        return {key: _copyable(item) for key, item in value.items()}
    return type(value)(map(_copyable, value))


def _store(owner: Any, name: Any, value: Any) -> bool | None:
    if not is_a(owner, "omegaconf", "Container") or not marks.source_in(value):
        return None
    owner._set_flag("allow_objects", True)
    owner[name] = _copyable(value)
    return True


# A config that holds marked numbers is read and written as any mapping is.
_SAFE = listing(
    ("omegaconf", "DictConfig ListConfig"),
    ("omegaconf.DictConfig", "get items keys values"),
)

LIBRARY = Library(rule, is_sized_by_shapes=_SAFE.has, store=_store, read_only=("omegaconf",))

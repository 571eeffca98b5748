"""Finds the one object that carries the mark of all tensors and arrays that share memory."""

import itertools
import sys
import weakref
from typing import Any

from fedcount._no_data import marks, running
from fedcount._no_data.libraries import torch_training as training
from fedcount._no_data.libraries.torch_functions import is_tensor
from fedcount._no_data.library_call import Call

# For the address of each storage: a weak reference to it, and to the NumPy array that owns it.
_storages: dict[int, tuple[Any, Any]] = {}
_SWEEP_EVERY = 2000
_new_storages = itertools.count(1)


def owner_of(value: Any, owner: Any = None) -> Any:
    if not is_tensor(value) or training.is_lazy(value):
        return None
    try:
        storage = (getattr(value, "untyped_storage", None) or value.storage)()
    except (RuntimeError, NotImplementedError):  # A sparse tensor has none.
        return None
    # A weak reference keeps a storage's address from being used again, but not its memory.
    if storage._cdata not in _storages or owner is not None:
        if next(_new_storages) % _SWEEP_EVERY == 0:
            for address in [key for key, (held, _) in list(_storages.items()) if held.expired()]:
                _storages.pop(address, None)
        held = sys.modules["torch.multiprocessing.reductions"].StorageWeakRef(storage)
        _storages[storage._cdata] = held, owner
    held, owner = _storages[storage._cdata]
    return held if owner is None or owner() is None else owner()


def sharing(call: Call) -> Any:
    """Does `from_numpy`, whose tensor has the mark of its array."""
    tensor, array = running.run(call), call.argument(0, "data")
    if hasattr(array, "ctypes") and is_tensor(tensor) and tensor.data_ptr() == array.ctypes.data:
        root = marks.memory(array)
        # The tensor holds the array, so this reference lasts as long as it must.
        owner_of(tensor, weakref.ref(root) if marks.is_array(root) else lambda: root)
    return tensor

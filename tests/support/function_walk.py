"""Calls the public functions of a library on two sets of values of one shape and dtype.

Run as a script, it prints as JSON the functions whose results differed in shape or dtype, and
those of them that fedcount takes for safe. It needs a process of its own, as some of the
functions change their library's settings.
"""

import contextlib
import functools
import importlib
import io
import itertools
import json
import sys
import warnings

import numpy as np

from fedcount._no_data import library_hooks, marks
from fedcount._no_data.libraries import table
from fedcount._no_data.library_call import Call

_HOMES = {
    "numpy": "numpy numpy.linalg numpy.fft numpy.ndarray numpy.random",
    "torch": "torch torch.linalg torch.fft torch.special torch.nn.functional torch.Tensor",
}
# These read files, ask the user, or crash on arguments that they weren't made for.
_NOT_CALLED = ("test", "info", "lookfor", "source", "compile", "set_", "use_", "fbgemm", "mkldnn")
_NOT_CALLED += ("quantized_", "miopen", "cudnn", "prepare_", "init_", "from_file", "share_memory")
_NOT_CALLED += ("batch_norm", "native_", "choose_qparams", "fused_", "ctc_loss", "embedding_bag")
_NOT_CALLED += ("PyTorchFile",)

# Each kind of argument, in its two sets of values.
_VALUES = {
    "vector": ([0.5, 1.5, 2.5, 3.5], [0.0, 0.0, -2.0, 0.0]),
    "matrix": (np.diag([1.0, 2, 3, 4]) + 0.1, np.triu(np.ones((4, 4)), 2) - np.eye(4)[::-1] / 9),
    "flat matrix": (np.eye(6, 4) + 0.1, np.ones((6, 4))),
    "counts": ([1, 2, 3, 0], [1, 1, 1, 1]),
    "mask": ([True, True, False, True], [False, False, True, False]),
    "single": (2, 1),
}
_NUMBERS = {"whole": (2, 1), "zero or one": (0, 1), "fraction": (0.5, 2.5), "truth": (True, False)}
_FIRST = [*_VALUES, "whole", "fraction"]
_PATTERNS = [
    *((first,) for first in _FIRST),
    *itertools.product(["vector", "matrix", "counts", "whole"], [*_VALUES, *_NUMBERS]),
    ("flat matrix", "flat matrix"),
    *(("vector", second, "vector") for second in ("mask", "counts", "vector", "whole")),
    *(("matrix", "zero or one", third) for third in ("counts", "whole", "truth")),
    *((first, first, "whole") for first in ("vector", "fraction", "whole")),
    ("mask", "vector", "vector"),
    ("vector", "fraction", "fraction"),
]


def _argument(library, kind, which):
    if kind in _NUMBERS:
        return _NUMBERS[kind][which]
    array = np.array(_VALUES[kind][which])
    return array if library == "numpy" else sys.modules["torch"].from_numpy(array)


def _outline(value):
    if isinstance(value, list | tuple):
        return [_outline(item) for item in value]
    if getattr(value, "is_sparse", False) or "sparse" in str(getattr(value, "layout", "")):
        return "sparse", value._nnz()
    if marks.is_array(value):
        return tuple(value.shape), str(value.dtype)
    return len(value) if isinstance(value, str | bytes) else type(value).__name__


def _functions(library):
    """Yields each full name, and what makes a function and its arguments of some values."""
    for path in _HOMES[library].split():
        parent, _, last = path.rpartition(".")
        is_class = last in ("ndarray", "Tensor")
        home = getattr(sys.modules[parent], last) if is_class else importlib.import_module(path)
        for name in dir(home):
            if not name.startswith(("_", *_NOT_CALLED)) and callable(getattr(home, name, None)):
                yield f"{path}.{name}", functools.partial(_bound, None if is_class else home, name)


def _bound(module, name, args):
    return (getattr(module, name), args) if module else (getattr(args[0], name), args[1:])


def _is_taken_for_safe(bind, args):
    function, args = bind([marks.mark(one) for one in args])
    call = Call(function, tuple(args), {})
    is_unread = library_hooks.ask("reads_no_values", call) and not marks.source_in(
        call.operands[1:]
    )
    return bool(is_unread or library_hooks.ask("is_sized_by_shapes", call))


def walk(library):
    """Returns the functions that were called, those that differed, and the wrongly safe ones."""
    importlib.import_module(library)
    library_hooks.register(module.LIBRARY for module in table.MODULES)
    called, differed, wrong = set(), set(), []
    for (name, bind), pattern in itertools.product(_functions(library), _PATTERNS):
        outlines = []
        with contextlib.suppress(Exception):
            for which in (0, 1):
                function, args = bind([_argument(library, kind, which) for kind in pattern])
                outlines.append(_outline(function(*args)))
        if len(outlines) == 2:
            called.add(name)
            if outlines[0] != outlines[1]:
                differed.add(name)
                if _is_taken_for_safe(bind, [_argument(library, kind, 0) for kind in pattern]):
                    wrong.append(f"{name}({', '.join(pattern)}) gives {outlines}")
    return {"called": len(called), "differed": sorted(differed), "wrong": wrong}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with contextlib.redirect_stdout(io.StringIO()):
        found = walk(sys.argv[1])
    print(json.dumps(found))

"""NumPy, with the parts of SciPy that work as it does."""

import contextlib
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from fedcount._no_data import guessed_sizes, library_hooks, marks, running, skipping
from fedcount._no_data.guesses import GUESSES
from fedcount._no_data.ledger import Source
from fedcount._no_data.library_call import Call, call_as_program
from fedcount._no_data.library_hooks import Action, Library
from fedcount._no_data.made_up import at_either_extreme, is_count, number
from fedcount._no_data.names import ANY, Table, listing
from fedcount._no_data.outcomes import Gives
from fedcount._no_data.unknown import Outline, Unknown, decide, is_unknown, kind_of, unknown

_ARRAYS = "numpy.ndarray numpy.generic"
_FLOAT_REDUCTIONS = "mean std var"
_REDUCTIONS = "sum prod max min"

# For each function whose result is sized by its operands' shapes: the positions of the arguments
# whose values have no say in that. A method's own array never has. Every ufunc is safe as well.
SAFE = Table[Sequence[int]](
    ((), _ARRAYS, f"{_REDUCTIONS} {_FLOAT_REDUCTIONS} all any argmax argmin argsort argpartition"),
    ((), _ARRAYS, "astype byteswap conj conjugate copy cumprod cumsum diagonal flatten item ravel"),
    ((), _ARRAYS, "partition repeat reshape round sort squeeze swapaxes tobytes tolist trace"),
    ((), _ARRAYS, "transpose view setflags"),
    ((0, 1), _ARRAYS, "clip put"),
    ((0,), _ARRAYS, "dot fill searchsorted take"),
    ((), "numpy.floating numpy.integer", "is_integer"),
    ((0,), "numpy", f"{_REDUCTIONS} {_FLOAT_REDUCTIONS} amax amin ptp median all any"),
    ((0,), "numpy", "nansum nanprod nanmax nanmin nanmean nanstd nanvar nanmedian count_nonzero"),
    (
        (0,),
        "numpy",
        "argmax argmin nanargmax nanargmin argsort argpartition sort partition lexsort",
    ),
    ((0,), "numpy", "array asarray asanyarray ascontiguousarray asfortranarray copy fromiter"),
    ((0,), "numpy", "float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64"),
    ((0,), "numpy", "bool_ complex64 complex128 real imag angle round around fix nan_to_num sinc"),
    ((0,), "numpy", "reshape ravel squeeze expand_dims transpose swapaxes moveaxis broadcast_to"),
    ((0,), "numpy", "atleast_1d atleast_2d atleast_3d flip fliplr flipud rot90 tile repeat resize"),
    ((0,), "numpy", "concatenate stack vstack hstack dstack column_stack block pad delete"),
    ((0,), "numpy", "split array_split hsplit vsplit diag diagflat diagonal trace tril triu"),
    ((0,), "numpy", "cumsum cumprod nancumsum diff ediff1d gradient packbits unpackbits"),
    ((0,), "numpy", "unravel_index ravel_multi_index isposinf isneginf isreal iscomplex"),
    ((0,), "numpy", "zeros_like ones_like empty_like"),
    ((0, 1), "numpy", "dot vdot inner outer kron cross tensordot convolve correlate cov corrcoef"),
    ((0, 1), "numpy", "percentile quantile nanpercentile nanquantile take take_along_axis roll"),
    ((0, 1), "numpy", "searchsorted digitize isin array_equal append linspace geomspace logspace"),
    ((0, 1), "numpy", "full_like copyto fill_diagonal polyval"),
    ((0, 1, 2), "numpy", "clip interp put put_along_axis putmask place select"),
    ((0, 2), "numpy", "average insert"),
    ((0, 1), "numpy", "trapezoid trapz"),
    ((1,), "numpy", "full"),
    (ANY, "numpy", "einsum allclose isclose meshgrid broadcast_arrays"),
    (
        (0,),
        "numpy.fft",
        "fft ifft rfft irfft fft2 ifft2 rfft2 irfft2 fftn ifftn fftshift ifftshift",
    ),
    ((0,), "numpy.linalg", "norm inv pinv det slogdet svd svdvals qr eigh eigvalsh cholesky"),
    ((0,), "numpy.linalg", "matrix_rank cond multi_dot"),
    ((0, 1), "numpy.linalg", "solve"),
    ((0, 1, 2), "numpy.ufunc", "at"),
    ((0, 1), "numpy.ufunc", "outer"),
    ((0,), "numpy.ufunc", "reduce accumulate"),
    ((0,), "scipy.special", "softmax log_softmax logsumexp"),
    ((0,), "scipy.fft scipy.fftpack", "fft ifft rfft irfft dct idct dctn idctn dst idst"),
    ((0,), "scipy.linalg", "norm inv pinv det svd svdvals qr cholesky expm"),
    ((0, 1), "scipy.linalg", "solve solve_triangular"),
    ((0,), "scipy.optimize", "linear_sum_assignment"),
    ((0, 1), "scipy.stats", "trim_mean entropy wasserstein_distance"),
    ((0,), "scipy.stats", "zscore rankdata"),
    (ANY, "scipy.stats.rv_continuous", "pdf logpdf cdf sf ppf"),
    ((0, 1), "scipy.spatial.distance", "cosine euclidean sqeuclidean cityblock cdist"),
    ((0,), "scipy.spatial.distance", "pdist squareform"),
)
_VALUE_KEYWORDS = frozenset(
    """a x b out weights initial a_min a_max min max q decimals nan posinf neginf constant_values
    fill_value rtol atol""".split()
)
# These are safe only in the form that `_is_sized_by_shapes` checks for.
_WHERE, _HISTOGRAM = listing(("numpy", "where")), listing(("numpy", "histogram"))
_OF_SHAPE = listing(
    ("numpy", "zeros_like ones_like empty_like full_like shape size ndim isscalar iscomplexobj")
)
_TAKES_A_SHAPE = listing(
    ("numpy", "zeros ones empty full eye identity reshape"),
    ("numpy.ndarray", "reshape"),
    ("numpy.random.RandomState numpy.random.Generator", "rand randn random normal uniform"),
    ("numpy.random.RandomState numpy.random.Generator", "standard_normal"),
)
_GIVES = Table(
    (Gives.REDUCTION, "numpy numpy.ndarray", f"{_REDUCTIONS} amax amin nansum nanmax nanmin"),
    (Gives.FLOAT_REDUCTION, "numpy numpy.ndarray", f"{_FLOAT_REDUCTIONS} median average nanmean"),
    (Gives.FLOAT_REDUCTION, "numpy.linalg", "norm"),
    (Gives.TRUTH, "numpy numpy.ndarray", "any all"),
    (Gives.COUNT, "numpy numpy.ndarray", "argmax argmin count_nonzero size ndim"),
    (Gives.ITEM, "numpy.ndarray", "item"),
    (Gives.CONVERSION, "numpy", "array asarray asanyarray ascontiguousarray copy float32 float64"),
    (Gives.CONVERSION, "numpy.ndarray", "astype copy"),
    (Gives.ELEMENTWISE, "numpy numpy.ndarray", "clip round nan_to_num"),
    (Gives.PRODUCT, "numpy numpy.ndarray", "dot matmul"),
    (Gives.SELECTION, "numpy", "unique nonzero flatnonzero argwhere bincount setdiff1d union1d"),
    (Gives.SELECTION, "numpy.ndarray", "nonzero"),
    (Gives.TRANSPOSED, "numpy numpy.ndarray", "transpose"),
    (Gives.RESHAPED, "numpy numpy.ndarray", "reshape"),
    (Gives.ARRAY, "numpy.ndarray", "ravel flatten squeeze argsort cumsum cumprod repeat take"),
    (Gives.ARRAY, "numpy.ndarray", "diagonal trace swapaxes searchsorted conj"),
)
_POSITIONS = listing(("numpy numpy.ndarray torch torch.Tensor", "argmin argmax"))
_MOST_OPTIONS = 100


def _is_sized_by_shapes(call: Call) -> bool:
    if isinstance(call.function, np.ufunc):
        return call.has_marks_only_at(ANY, _VALUE_KEYWORDS | {"where"})
    if _WHERE.has(call):
        return len(call.args) == 3
    if call.function is np.apply_along_axis and len(call.args) == 3:
        return not marks.source_in(call.args[:2]) and _is_sized_by_shapes(
            Call(call.args[0], call.args[2:], call.kwargs)
        )
    if _HISTOGRAM.has(call):
        bins = call.argument(1, "bins", 10)
        has_fixed_bins = np.ndim(bins) > 0 or type(bins) is int
        return has_fixed_bins and not marks.source_in(call.argument(3, "density"))
    return call.has_marks_only_at(SAFE.get(call), _VALUE_KEYWORDS)


def _gives(call: Call) -> Gives | None:
    if isinstance(call.function, Unknown):
        return _GIVES.by_name.get(f"numpy.ndarray.{call.name}")
    if _WHERE.has(call):
        return Gives.SELECTION if len(call.args) == 1 else Gives.ARRAY
    if (found := _GIVES.get(call)) is not None:
        return found
    if isinstance(call.function, np.ufunc):
        return Gives.ELEMENTWISE if call.function.nout == 1 else Gives.ARRAY
    return Gives.ARRAY if SAFE.has(call) and call.name not in ("tolist", "tobytes") else None


def rule(call: Call) -> Action | None:
    if call.library not in ("numpy", "torch") or not call.marked:
        return None
    if guessed_sizes.makes_weights(call) or call.name.startswith("set_"):
        return None
    first = call.operands[0]
    is_row = isinstance(first, list) or (marks.is_array(first) and len(first.shape) == 1)
    if _POSITIONS.has(call) and is_row and not is_unknown(first):
        return lambda: _position(call, len(first))
    if _HISTOGRAM.has(call) and call.unknowns:
        return _histogram(call)
    kinds = {kind_of(one) for one in call.unknowns}
    if kinds == {"number"} and not _TAKES_A_SHAPE.has(call):
        return lambda: _with_numbers(call)
    if kinds == {"dtype"} and not marks.is_layer(type(call.owner)):
        return lambda: _in_the_datas_dtype(call)
    counts = [at for at, one in enumerate(call.args) if is_count(one)]
    if isinstance(call.function, np.ufunc) and counts and not kinds:
        args = tuple(at_either_extreme(list(call.args), counts))
        return lambda: marks.mark(running.run(Call(call.function, args, call.kwargs)), call.source)
    return None


def _position(call: Call, length: int) -> Any:
    """Returns a marked index that knows its few values, as a client's cluster does."""
    found = number(length - 1) if call.unknowns else running.run(call)
    if (call.library == "numpy" or call.unknowns) and not is_unknown(found):
        found = number(int(found))
        found._options = tuple(range(length)) if length < _MOST_OPTIONS else ()
    return found


def _with_numbers(call: Call) -> Any:
    """Runs a call whose only unknowns are single numbers, as in `np.clip(w, -bound, bound)`."""
    if not any(marks.is_array(one) and one.shape for one in call.operands):
        return skipping.skip(call)
    # A NumPy scalar of the data's dtype may widen the result.
    kind: Any = GUESSES.by_dtype(float, np.float64) if call.library == "numpy" else float
    args, kwargs = marks.mapped(
        lambda one: marks.mark(kind(GUESSES.number())) if is_unknown(one) else one,
        (call.args, call.kwargs),
    )
    with_numbers = Call(call.function, args, kwargs)
    if library_hooks.ask("is_sized_by_shapes", with_numbers):
        with contextlib.suppress(TypeError, IndexError):  # It takes only whole numbers.
            return running.run(with_numbers)
    return skipping.skip(call)


def _in_the_datas_dtype(call: Call) -> Any:
    """Returns an unknown of known shape for a call such as `w.astype(x.dtype)`."""
    dtype = sys.modules[call.library].float32
    args, kwargs = marks.mapped(lambda x: dtype if is_unknown(x) else x, (call.args, call.kwargs))
    made = decide(unknown("array", Source.VALUES))
    # A view in another dtype has another length.
    array: Any = (
        None
        if call.name in ("view", "frombuffer", "fromfile")
        else call_as_program(call.function, *args, **kwargs)
    )
    if marks.is_array(array) and not guessed_sizes.has_guess(array):
        made._outline = Outline(tuple(array.shape))
    return made


def _histogram(call: Call) -> Action | None:
    """Returns what gives a histogram's counts and edges, if its bins are fixed."""
    bins = call.argument(1, "bins", 10)
    if isinstance(bins, str) or marks.source_in(bins) or call.argument(4, "weights") is not None:
        return None
    counts, count = unknown("array"), 0.5 if call.argument(3, "density") else GUESSES.count
    counts._items = tuple(number(count) for _ in range(len(bins) - 1 if np.ndim(bins) else bins))
    counts._outline = Outline((len(counts._items),), "float64" if count == 0.5 else "int64")
    edges = unknown("array")
    edges._outline = Outline((len(counts._items) + 1,))
    return lambda: (counts, np.asarray(bins) if np.ndim(bins) else edges)


LIBRARY = Library(
    rule,
    is_sized_by_shapes=_is_sized_by_shapes,
    reads_no_values=_OF_SHAPE.has,
    takes_a_shape=_TAKES_A_SHAPE.has,
    gives=_gives,
    read_only=("numpy", "scipy"),
)

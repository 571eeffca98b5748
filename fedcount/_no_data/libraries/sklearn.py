"""scikit-learn and pandas."""

import contextlib
import copy
import itertools
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from fedcount._core.loaded import is_a
from fedcount._no_data import marks, running
from fedcount._no_data.guesses import GUESSES
from fedcount._no_data.ledger import LEDGER
from fedcount._no_data.library_call import Call
from fedcount._no_data.library_hooks import Action, Library
from fedcount._no_data.names import listing
from fedcount._no_data.outcomes import Gives
from fedcount._no_data.unknown import Unknown, data, is_unknown, unknown

_CLUSTERS = listing(
    ("sklearn.cluster.KMeans sklearn.cluster.MiniBatchKMeans", "fit predict fit_predict transform")
)
_PAIRWISE = listing(
    ("sklearn.metrics.pairwise", "cosine_similarity cosine_distances euclidean_distances"),
    ("sklearn.metrics.pairwise", "pairwise_distances"),
)
_SETTINGS = listing(("sklearn.base.BaseEstimator", "get_params set_params"))
_SCORES = listing(
    ("sklearn.metrics", "accuracy_score balanced_accuracy_score log_loss hinge_loss f1_score"),
    ("sklearn.metrics", "precision_score recall_score fbeta_score jaccard_score roc_auc_score"),
    ("sklearn.metrics", "average_precision_score matthews_corrcoef cohen_kappa_score auc"),
    ("sklearn.metrics", "mean_squared_error root_mean_squared_error mean_absolute_error r2_score"),
    ("sklearn.metrics", "mean_absolute_percentage_error explained_variance_score brier_score_loss"),
    ("sklearn.metrics", "top_k_accuracy_score silhouette_score adjusted_rand_score"),
    ("sklearn.base.BaseEstimator", "score"),
)
_WEIGHTS = ("coef_", "intercept_", "coefs_", "intercepts_")
_FITS = ("fit", "partial_fit", "fit_transform", "fit_predict")
# For each estimator and set of shapes, the dtypes that trials of `fit` gave its weights.
_trials: dict[str, set[str]] = {}


def rule(call: Call) -> Action | None:
    if call.library == "pandas" and call.name.startswith("read_"):
        is_remote = call.name.startswith("read_sql") or "://" in str(call.argument(0, ""))
        return data if is_remote else None
    if call.module.startswith("sklearn.datasets") and call.name.startswith("fetch_"):
        return data
    if call.library == "sklearn" and call.marked and not call.unknowns:
        if _SETTINGS.has(call):
            return call.run
        if _CLUSTERS.has(call):  # Their sizes follow their settings.
            return lambda: marks.mark(
                [running.attempt(call.function, *call.args, **call.kwargs), call.owner]
            )[0]
    return None


def _gives(call: Call) -> Gives | None:
    if isinstance(call.function, Unknown):
        return Gives.COUNT if call.name == "nunique" else None
    if not _SCORES.has(call):
        return None
    is_of_each = call.kwargs.get("average", "") is None or "multioutput" in call.kwargs
    return Gives.ARRAY if is_of_each else Gives.FLOAT


def _is_estimator(value: Any) -> bool:
    return is_a(value, "sklearn.base", "BaseEstimator")


def _parts(value: Any) -> Any:
    if not _is_estimator(value):
        return None
    return list(filter(marks.is_array, marks.leaves(list(vars(value).values()))))


def _skipped(call: Call) -> None:
    for one in filter(_is_estimator, call.operands if call.name in _FITS else call.arguments):
        _fit(one, call if one is call.owner else None)


def _fit(estimator: Any, call: Call | None) -> None:
    """Does what `fit` does to the arrays. The weights keep their shapes if trials show that."""
    dtypes = _dtypes_after(estimator, call) if call else set()
    for name, value in list(vars(estimator).items()):
        if dtypes and name in _WEIGHTS:
            dtype = min(dtypes) if len(dtypes) == 1 else GUESSES.by_dtype(min(dtypes), max(dtypes))
            setattr(estimator, name, _made_up(value, dtype))
        elif name.endswith("_") and not dtypes:
            delattr(estimator, name)
    stand_in = unknown("result")
    kept = {key: one for key, one in vars(estimator).items() if key in _WEIGHTS or key[-1] != "_"}
    vars(stand_in).update({key: one for key, one in kept.items() if key[0] != "_"})
    methods = (name for name in (*_FITS, "score") if hasattr(estimator, name))
    vars(stand_in).update({name: getattr(estimator, name) for name in methods})
    LEDGER.stand_ins.set(estimator, stand_in)
    for inner in filter(_is_estimator, estimator.get_params().values()):
        _fit(inner, None)


def _made_up(weights: Any, dtype: str) -> Any:
    return marks.mapped(lambda one: marks.noise_like(np.asarray(one, dtype)), weights)


def _weights_of(estimator: Any) -> list[Any]:
    return list(marks.leaves([vars(estimator)[one] for one in _WEIGHTS if one in vars(estimator)]))


def _dtypes_after(estimator: Any, call: Call) -> set[str]:
    """Returns the dtypes that the weights can have after the call, or none if shapes can change."""
    weights = _weights_of(estimator)
    if not weights or not all(
        isinstance(one, np.ndarray) and not is_unknown(one) for one in weights
    ):
        return set()
    rows = call.argument(0, "X")
    known = rows._outline.dtype if isinstance(rows, Unknown) else None
    known = rows.dtype.name if isinstance(rows, np.ndarray) and not is_unknown(rows) else known
    features = [known] if known else ["float32", "float64"]
    key = repr(
        [
            type(estimator),
            estimator.get_params(),
            call.name,
            features,
            [(x.shape, x.dtype) for x in weights],
        ]
    )
    if key not in _trials:
        fitted = list(_fitted_on_samples(estimator, call, features))
        shapes = {tuple(one.shape for one in found) for found in fitted}
        keeps_shapes = shapes == {tuple(one.shape for one in weights)}
        _trials[key] = {one.dtype.name for found in fitted for one in found if keeps_shapes}
    return _trials[key]


def _fitted_on_samples(estimator: Any, call: Call, dtypes: list[str]) -> Iterator[list[Any]]:
    """Yields the weights after each fit that succeeds, on samples of other widths and classes."""
    first, last = _weights_of(estimator)[0], _weights_of(estimator)[-1]
    width = first.shape[0 if hasattr(estimator, "coefs_") else -1]
    classes, chance = max(last.size, 2), np.random.default_rng(0)
    rows = 4 * (classes + 1)
    targets = [np.arange(rows) % count for count in {2, max(classes - 1, 2), classes, classes + 1}]
    if not is_a(estimator, "sklearn.base", "ClassifierMixin"):
        targets = [chance.random(rows), *(chance.random((rows, n)) for n in {1, 2, classes})]
    options = {"classes": call.kwargs["classes"]} if "classes" in call.kwargs else {}
    for columns, dtype, y in itertools.product((width, width + 1), dtypes, targets):
        # scikit-learn refuses most of these, as it would refuse such data.
        with contextlib.suppress(Exception), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            trial = copy.deepcopy(estimator)
            vars(trial).update({"max_iter": 1} if hasattr(trial, "max_iter") else {})
            getattr(trial, call.name)(chance.random((rows, columns)).astype(dtype), y, **options)
            yield _weights_of(trial)


LIBRARY = Library(
    rule,
    is_sized_by_shapes=lambda call: (
        _PAIRWISE.has(call) and call.has_marks_only_at((0, 1), frozenset())
    ),
    gives=_gives,
    keeps_models=lambda call: call.library == "sklearn",
    skipped=_skipped,
    parts=_parts,
    read_only=("sklearn", "pandas"),
)

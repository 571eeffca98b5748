"""scikit-learn and pandas."""

from typing import Any

from fedcount._core.loaded import is_a
from fedcount._no_data import marks, running, skipping
from fedcount._no_data.skipping import Action, Call, Library
from fedcount._no_data.state import STATE
from fedcount._no_data.unknown import unknown

_ASSUMED_OF_FIT = (
    "scikit-learn's fit is taken to keep the coefficients as the app set them, which it does if "
    "each client has every class and its features are not float32"
)


def rule(call: Call) -> Action | None:
    if call.library == "pandas" and call.name.startswith("read_"):
        is_remote = call.name.startswith("read_sql") or "://" in str(call.argument(0, ""))
        return skipping.data if is_remote else None
    if call.module.startswith("sklearn.datasets") and call.name.startswith("fetch_"):
        return skipping.data
    if _is_estimator(call.owner) and call.marked and not call.unknowns:
        if call.name.endswith("_params"):
            return call.run
        if type(call.owner).__name__.endswith("KMeans"):  # Its sizes follow its settings.
            return lambda: marks.mark(
                [running.attempt(call.function, *call.args, **call.kwargs), call.owner]
            )[0]
    return None


def _is_estimator(value: Any) -> bool:
    return is_a(value, "sklearn.base", "BaseEstimator")


def _parts(value: Any) -> Any:
    return list(filter(marks.is_array, vars(value).values())) if _is_estimator(value) else None


def _skipped(call: Call) -> None:
    for one in filter(_is_estimator, call.operands if "fit" in call.name else call.arguments):
        _fit(one, call.name == "partial_fit")


def _fit(estimator: Any, goes_on: bool) -> None:
    """`fit` makes its arrays anew, unless it starts from those that it has."""
    goes_on = goes_on or getattr(estimator, "warm_start", False)
    # With two classes there is one row of coefficients, whatever there was before.
    is_classifier = is_a(estimator, "sklearn.base", "ClassifierMixin")
    reshapes = is_classifier and len(getattr(estimator, "coef_", ())) == 2
    for name, value in list(vars(estimator).items()):
        arrays = value if isinstance(value, list) else [value]
        floats = all(marks.has_dtype(array, "float64") for array in arrays)
        if goes_on and not reshapes and floats and name.startswith(("coef", "intercept")):
            made = marks.mapped(lambda one: marks.mark(one + marks.noise_like(one)), value)
            setattr(estimator, name, made)
            STATE.note("assumed", _ASSUMED_OF_FIT)
        elif name.endswith("_"):
            delattr(estimator, name)
    stand_in = unknown("result")
    vars(stand_in).update({key: value for key, value in vars(estimator).items() if key[0] != "_"})
    vars(stand_in).update(
        {
            one: getattr(estimator, one)
            for one in dir(estimator)
            if one.endswith("fit") and hasattr(estimator, one)
        }
    )
    STATE.changed.set(estimator, stand_in)
    for inner in filter(_is_estimator, estimator.get_params().values()):
        _fit(inner, False)


LIBRARY = Library(rule, _skipped, parts=_parts)

"""scikit-learn and pandas."""

from fedcount._no_data import skipping
from fedcount._no_data.skipping import Action, Call


def rule(call: Call) -> Action | None:
    if call.library == "pandas" and call.name.startswith("read_"):
        is_remote = call.name.startswith("read_sql") or "://" in str(call.argument(0, ""))
        return skipping.data if is_remote else None
    fetches = call.module.startswith("sklearn.datasets") and call.name.startswith("fetch_")
    return skipping.data if fetches else None

"""Assertions for your own tests. They read well in absltest, unittest and pytest."""

import numbers
from collections.abc import Sequence
from typing import Any

from fedcount import _api
from fedcount._budgets import budget, checks
from fedcount._core.errors import FedcountError
from fedcount._report import verdicts
from fedcount._sources import value_types

__all__ = ["assert_aggregated_scalar_count", "assert_payload"]

# These keep this module's frames out of the tracebacks of unittest and pytest.
__unittest = True
__tracebackhide__ = True


def assert_aggregated_scalar_count(
    source: Any, max_scalars: float, min_scalars: float = 0, *, value_type: Any = None
) -> Any:
    """Asserts `min_scalars <= n < max_scalars`, for the `n` of `aggregated_scalar_count`.

        >>> form = fedcount.testing.assert_aggregated_scalar_count(
        ...     tff.learning.robust_aggregator(), 60_600, 60_000, value_type="float32[200,300]")

    Returns:
      The `MapReduceForm`, for further assertions.

    Raises:
      AssertionError: If `n` is out of range, or unknown.
    """
    if not all(isinstance(bound, numbers.Real) for bound in (max_scalars, min_scalars)):
        raise TypeError("max_scalars and min_scalars must be numbers")
    from fedcount._frameworks.tff import map_reduce

    form = _api.map_reduce_form(source, value_type)
    wanted = f"expected {min_scalars:,} <= n < {max_scalars:,}"
    try:
        count = map_reduce.scalars_in(form)
    except FedcountError as error:
        raise AssertionError(f"{wanted}, which is unprovable: {error}") from None
    if not min_scalars <= count < max_scalars:
        side = "too few" if count < min_scalars else "too many"
        raise AssertionError(f"{count:,} scalars are aggregated, which is {side}: {wanted}")
    return form


def assert_payload(
    source: Any,
    *,
    value_type: Any = None,
    max_up: int | str | None = None,
    max_down: int | str | None = None,
    max_tensor: int | str | None = None,
    packed: bool = False,
    secure: bool = False,
    include: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    max_total: int | str | None = None,
    clients: int | None = None,
    rounds: int | None = None,
    baseline: Any = None,
    max_growth: str | None = None,
) -> Any:
    """Asserts limits on what one client receives and sends in one round.

        >>> factory = tff.learning.compression_aggregator()
        >>> sent = fedcount.testing.assert_payload(
        ...     factory, value_type="float32[200,300]", max_up="70 kB", max_down=16)

    Limits are inclusive, and are bytes or text such as "2 MB". If they hold, the
    payload's warnings, which say what it leaves out, go to Python's `warnings`.

    Args:
      source: Anything that `fedcount.payload` takes, a `Payload`, or a `Run`. In a run, the
        limits hold for every client in every round.
      value_type: What a factory aggregates, as for `fedcount.payload`.
      max_up: The most that a client may send.
      max_down: The most that a client may receive.
      max_tensor: The largest that one tensor may be, in either direction.
      packed: Holds packed bytes to these limits.
      secure: Requires everything sent up to go through a secure sum.
      include: Globs of the only paths that count.
      exclude: Globs of paths that don't count.
      max_total: The most that may go down and up, for all clients, in the whole run.
      clients: With `max_total` and a round, how many clients take part in each round.
      rounds: With `max_total` and a round, how many rounds there are.
      baseline: An earlier `Payload` or `Run`, or the path of its report.
      max_growth: How far down and up may each grow past the baseline, as "5%" or "100 kB".
        Between two runs, it also holds for their totals.

    Returns:
      The whole `Payload`, or the `Run`.

    Raises:
      AssertionError: With every limit that is broken, or that can't be proved. Of a run, it
        also says what the figures rest on.
      FedcountError: If nothing could fail: there is no limit, or a glob matches nothing.
    """
    limits = budget.parse(locals())  # Each argument has the name of a budget's key.
    sent = value_types.round_of(source, value_type).value()
    before = None if baseline is None else value_types.round_of(baseline, None).value()
    outcome = checks.check("", sent, limits, before)
    if not verdicts.passed([outcome]):
        raise AssertionError(verdicts.failure_text(outcome))
    _api.warn(tuple(dict.fromkeys((*outcome.warnings, *outcome.notes))))
    return sent

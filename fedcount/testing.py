"""Assertions for your own tests. They read well in absltest, unittest and pytest."""

import math
import numbers
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fedcount import _api
from fedcount._budgets import checks, scalars
from fedcount._core import adjusting
from fedcount._core.adjustments import Adjustments
from fedcount._core.sources import Round
from fedcount._core.user_values import Assume, Bits
from fedcount._limits import budget
from fedcount._limits.results import Verdict
from fedcount._report.verdicts import words
from fedcount._sources import models, resolve, value_types

if TYPE_CHECKING:
    from fedcount._sources.interpreters import Interpreter

__all__ = ["assert_aggregated_scalar_count", "assert_payload"]

# These keep this module's frames out of the tracebacks of unittest and pytest.
__unittest = True
__tracebackhide__ = True


def assert_aggregated_scalar_count(
    source: Any,
    max_scalars: float,
    min_scalars: float = 0,
    *,
    value_type: Any = None,
    args: Any = None,
    python: str | os.PathLike[str] | None = None,
    assume: Assume | None = None,
) -> Any:
    """Asserts `min_scalars <= n < max_scalars`, for the `n` scalars that one client contributes.

        >>> form = fedcount.testing.assert_aggregated_scalar_count(
        ...     tff.learning.robust_aggregator(), 60_600, 60_000, value_type="float32[200,300]")

    Where TFF compiles the round to a `MapReduceForm`, `n` is its `aggregated_scalar_count`. Of any
    other round, or with `assume`, it is the elements that go up. The other arguments are as for
    `payload`.

    Returns:
      The `MapReduceForm`, for further assertions, or `None` where there is none.

    Raises:
      AssertionError: If `n` is out of range, or unknown.
    """
    if not all(isinstance(bound, numbers.Real) for bound in (max_scalars, min_scalars)):
        raise TypeError("max_scalars and min_scalars must be numbers")
    count, form, warnings = scalars.counted(
        _round_of(source, value_type, args, resolve.interpreter(python)),
        Adjustments.of(assume=assume),
    )
    verdict = count.verdict(low=min_scalars, high=math.nextafter(max_scalars, -math.inf))
    if verdict is not Verdict.HELD:
        raise AssertionError(words.of_scalars(count, verdict, min_scalars, max_scalars))
    _api.warn(warnings)
    return form


def assert_payload(
    source: Any,
    *,
    value_type: Any = None,
    args: Any = None,
    model: Any = None,
    python: str | os.PathLike[str] | None = None,
    assume: Assume | None = None,
    bits: Bits | None = None,
    include: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    max_up: int | str | None = None,
    max_down: int | str | None = None,
    max_up_elements: int | None = None,
    min_up_elements: int | None = None,
    max_down_elements: int | None = None,
    max_tensor: int | str | None = None,
    max_server_holds: int | str | None = None,
    max_total: int | str | None = None,
    max_client_total: int | str | None = None,
    clients: int | None = None,
    rounds: int | None = None,
    secure: bool = False,
    packed: bool = False,
    wire: bool = False,
    baseline: Any = None,
    max_growth: str | None = None,
) -> Any:
    """Asserts limits on what a round or a run sends.

        >>> factory = tff.learning.compression_aggregator()
        >>> sent = fedcount.testing.assert_payload(
        ...     factory, value_type="float32[200,300]", max_up="70 kB", max_down=16)

    Limits are inclusive. A size is bytes, or text such as "2 MB". If all hold, the source's own
    warnings go to Python's `warnings`.

    Args:
      source: Anything that `fedcount.payload` takes, a `Payload`, or a `Run`. In a run, a limit on
        a round holds for every client in every round.
      value_type, args, model, python, assume, bits, include, exclude: As for `fedcount.payload`.
      max_up, max_down: The most bytes that a client may send, and receive, in a round.
      max_up_elements, min_up_elements, max_down_elements: The same in scalars.
      max_tensor: The largest that one tensor may be, in either direction.
      max_server_holds: The most bytes that the server's state may have.
      max_total: The most that may go down and up, for all clients, in the whole run.
      max_client_total: The most that any one client may move, both ways, in the whole run.
      clients, rounds: For those totals of a round, the clients in each round, and the rounds.
      secure: Requires everything sent up to go through a secure sum.
      packed: Holds packed bytes to the limits, as a declared width does by itself.
      wire: Holds the messages' serialized bytes to the limits.
      baseline: An earlier `Payload` or `Run`, or the path of its report.
      max_growth: How far down and up may each grow past the baseline, as "5%" or "100 kB".
        Between two runs, it also holds for their totals.

    Returns:
      The whole `Payload`, or the `Run`, with what was assumed.

    Raises:
      AssertionError: With every limit that is broken or unknown, and what the figures rest on.
      FedcountError: If nothing could fail, as where there is no limit or a glob matches nothing.
    """
    limits = budget.parse_to_check(locals())  # Each of a budget's keys is an argument.
    interpreter = resolve.interpreter(python)
    given = _round_of(source, value_type, args, interpreter).value()
    labelled = models.labelled(given, resolve.option_in(interpreter, model))
    sent = adjusting.applied(labelled, limits.assumptions)
    before, is_own = None, False
    if baseline is not None:
        before = value_types.round_of(resolve.option_in(interpreter, baseline), None).value()
        is_own = checks.identity(baseline) == checks.identity(source)
    outcome = checks.check(sent, limits, before, is_own_baseline=is_own)
    if not outcome.passed:
        raise AssertionError(words.failure_text(outcome))
    said = [*outcome.warnings, *outcome.notes, *words.on_the_wire(outcome.results)]
    _api.warn(checks.without_own_assumptions(dict.fromkeys(said), given, sent))
    return sent


def _round_of(source: Any, value_type: Any, args: Any, python: "Interpreter | None") -> Round:
    built = resolve.source_in(python, source)
    return value_types.round_of(built, resolve.option_in(python, value_type), args)

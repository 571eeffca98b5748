"""Counts the scalars that one client contributes to a round."""

import contextlib
from typing import Any, NamedTuple

from fedcount._budgets.checks import without_own_assumptions
from fedcount._core import adjusting
from fedcount._core.adjustments import Adjustments
from fedcount._core.errors import FedcountError, WrongKindError
from fedcount._core.sources import Round
from fedcount._limits import budget, figures, judge
from fedcount._limits.measures import Measure
from fedcount._limits.results import Figure
from fedcount._limits.subject import Subject
from fedcount._limits.table import LIMITS
from fedcount._signatures import live_types


class Counted(NamedTuple):
    scalars: Figure
    form: Any
    warnings: tuple[str, ...]


def counted(one_round: Round, assumed: Adjustments) -> Counted:
    """Returns the scalars in the round's `MapReduceForm`, or with none, the elements that go up.

    A form can't be given a size, so a round of which something is assumed has none.
    """
    form = None
    if not assumed:
        with contextlib.suppress(FedcountError, WrongKindError):
            form = one_round.map_reduce_form()
    warnings = one_round.warnings
    if form is None:
        value = adjusting.applied(one_round.value(), assumed)
        subject = Subject(value, budget.parse({}))
        scalars = judge.figure_of(subject, LIMITS["max_up_elements"], Measure.ELEMENTS)
        warnings = without_own_assumptions(value.warnings, one_round.value(), value)
    else:
        aggregated = live_types.inventory(form.work.type_signature.result)
        scalars = figures.of_tensors(aggregated, Measure.ELEMENTS)
    if not scalars.exact and not scalars.doubt:  # `assume` goes by the paths of the payload.
        sent = adjusting.applied(one_round.sent(), assumed)
        scalars = scalars.doubted(figures.why_unknown(sent.up, Measure.ELEMENTS))
    return Counted(scalars, form, warnings)

"""Counts the scalars that one client contributes to a round."""

from typing import Any, NamedTuple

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


def counted(one_round: Round) -> Counted:
    """Returns the scalars in the round's `MapReduceForm`, or with none, the elements that go up."""
    try:
        form = one_round.map_reduce_form()
    except (FedcountError, WrongKindError):
        sent = one_round.value()
        subject = Subject(sent, budget.parse({}))
        figure = judge.figure_of(subject, LIMITS["max_up_elements"], Measure.ELEMENTS)
        return Counted(figure, None, sent.warnings)
    aggregated = live_types.inventory(form.work.type_signature.result)
    return Counted(figures.of_tensors(aggregated, Measure.ELEMENTS), form, one_round.warnings)

"""What every client received and sent in every round of a run, and the figures of that."""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterable, Mapping
from fractions import Fraction
from typing import Any, Literal

from fedcount._core import assumptions, run_sampling, run_spans, run_steadiness, run_totals
from fedcount._core.basis import Basis
from fedcount._core.display import Displayed
from fedcount._core.errors import FedcountError, check_all
from fedcount._core.inventory import SCHEMA, Inventory
from fedcount._core.payload import DIRECTIONS, Assumption, Direction, Payload, Transfer
from fedcount._core.provenance import Provenance
from fedcount._core.run_sampling import Bounds
from fedcount._core.run_spans import Span
from fedcount._core.run_totals import Amount, Size, Total
from fedcount._core.tensor import Tensor, as_count
from fedcount._core.traffic import Scope

NOT_REHEARSED = "(not rehearsed)"
_UNKNOWN = Inventory([Tensor(NOT_REHEARSED, None, "uint8", role="state")])
# Stands for a client's round of which nothing is known.
_UNKNOWN_ROUND = Payload(tuple(Transfer(direction, "?", 1, _UNKNOWN) for direction in DIRECTIONS))


@dataclasses.dataclass(frozen=True, repr=False)
class Run(Displayed):
    """What every client received and sent in every round of a run.

    `run.total.up.bytes` is all that goes up, and `run.payloads[1, 0]` is the `Payload` of
    client 0 in round 1.

    Attributes:
      rounds: The length of the run.
      rehearsed_rounds: How many of them were run. If those were steady, the rest are taken to be
        like the last. If not, the rest are unknown.
      planned_rounds: How many the program told Flower to run, or `None` if that isn't known.
      clients: How many clients there are, whether or not each took part.
      data: False where it was rehearsed without data, so that its figures are predicted.
      complete: False where the program couldn't go on, so that every figure is a lower bound.
      stopped: True where the program has more rounds than `rounds`, as it was stopped early.
      warnings: What the figures assume or leave out, and what is sent unexpectedly.
    """

    _rehearsed: tuple[Span, ...]
    _: dataclasses.KW_ONLY
    rounds: int
    rehearsed_rounds: int
    clients: int
    data: bool = True
    complete: bool = True
    stopped: bool = False
    warnings: tuple[str, ...] = ()
    planned_rounds: int | None = None
    _provenance: Provenance = Provenance()  # noqa: RUF009

    def __post_init__(self) -> None:
        if not isinstance(self._rehearsed, tuple):
            object.__setattr__(self, "_rehearsed", check_all("the rounds", self._rehearsed, Span))
        # A Meter makes a run after every round, and checking all its spans would be quadratic.
        check_all("the rounds", self._rehearsed[-1:], Span)
        object.__setattr__(self, "warnings", check_all("warnings", self.warnings, str))
        for name in ("rounds", "rehearsed_rounds", "clients"):
            object.__setattr__(self, name, as_count(name, getattr(self, name)))
        if self.planned_rounds is not None:
            planned = as_count("planned_rounds", self.planned_rounds)
            object.__setattr__(self, "planned_rounds", planned)
        if self.rehearsed_rounds > self.rounds:
            raise FedcountError("a run can't have more rehearsed rounds than rounds")

    @property
    def payloads(self) -> Mapping[tuple[int, int], Payload]:
        """By (round, client). Clients count from 0. Round 0 is what comes before the first."""
        return run_spans.PayloadsView(self._spans)

    @functools.cached_property
    def total(self) -> Total:
        """What all clients move in the whole run, as `down` and `up`.

        Each has `bytes`, `packed_bytes`, `wire_bytes`, `elements`, `parameters` and `exact`.
        """
        return _qualified(self, run_totals.total_of(self._spans))

    @functools.cached_property
    def heaviest(self) -> Payload:
        """In each direction, the most that any one client moved in any one round."""
        payloads, size = distinct_payloads(self), basis_of(self).total
        transfers = [t for way in DIRECTIONS for t in run_totals.heaviest(payloads, way, size)]
        if not self.complete:
            transfers += _UNKNOWN_ROUND.transfers
        transfers.sort(key=lambda transfer: transfer.phase)
        assumed = assumptions.made_in((t.direction, t.tensors) for t in transfers)
        return Payload(tuple(transfers), warnings=self.warnings, assumed=assumed, data=self.data)

    @property
    def client_names(self) -> tuple[Hashable, ...]:
        """The label that a `Meter` was given for each client. Other runs have none."""
        return tuple(self._provenance.client_names)

    @property
    def round_names(self) -> tuple[Hashable, ...]:
        """The label that a `Meter` was given for each round, from round 1 on."""
        return tuple(self._provenance.round_names)

    def series(self) -> list[dict[str, Any]]:
        """Returns a dict for each round, to plot or to make a data frame of.

        Its keys are `round`, a `Meter`'s `name` for that, the number of `clients`, their
        `down_bytes` and `up_bytes`, the `cumulative_bytes` both ways, whether that is `exact`,
        whether it is `projected`, and a dict of `scores`. The bytes are packed where a width was
        declared. There is a round 0 if a message or a score came before round 1.
        """
        by_round: dict[int, dict[str, float]] = {}
        for number, values in self._provenance.scores:
            by_round.setdefault(number, {}).update(values)
        has_round_0 = 0 in by_round or any(span.first == 0 for span in self._spans[:1])
        rounds = range(0 if has_round_0 else 1, self.rounds + 1)
        down, up = (cumulative(self, sent_bytes(self, way), rounds, way) for way in DIRECTIONS)
        clients = cumulative(self, lambda _: 1, rounds)

        def added_in(sums: dict[int, Amount], number: int) -> int:
            return sums[number].amount - (sums[number - 1].amount if number - 1 in sums else 0)

        return [
            {
                "round": number,
                "name": round_name(self, number),
                "clients": added_in(clients, number),
                "down_bytes": added_in(down, number),
                "up_bytes": added_in(up, number),
                "cumulative_bytes": down[number].amount + up[number].amount,
                "exact": down[number].exact and up[number].exact,
                "projected": down[number].projected,
                "scores": by_round.get(number, {}),
            }
            for number in rounds
        ]

    def to_dict(self) -> dict[str, Any]:
        """Returns what `fedcount rehearse --json` prints."""
        heaviest = _qualified(self, run_totals.total_of([Span(1, 1, ((0, self.heaviest),))]))
        return {
            "schema": SCHEMA,
            "kind": "run",
            "rounds": self.rounds,
            "rehearsed_rounds": self.rehearsed_rounds,
            "planned_rounds": self.planned_rounds,
            "clients": self.clients,
            "projected": is_projected(self),
            "unsteady": why_unsteady(self),
            "stopped": self.stopped,
            "complete": self.complete,
            "data": self.data,
            "total": {way: getattr(self.total, way).to_dict() for way in DIRECTIONS},
            "heaviest": {way: getattr(heaviest, way).to_dict() for way in DIRECTIONS},
            **run_spans.to_dict(self._rehearsed),
            "assumed": [one.to_dict() for one in assumed_in(self)],
            "warnings": list(self.warnings),
            **self._provenance.to_dict(),
        }

    @functools.cached_property
    def _unsteady(self) -> str | None:
        seen = self._provenance.next_round
        if not (is_projected(self) or self.stopped or seen):
            return None
        opening = seen.opening if seen else ()
        names = functools.partial(round_text, self)
        return run_steadiness.why_unsteady(self._rehearsed, self.rehearsed_rounds, opening, names)

    @functools.cached_property
    def _spans(self) -> tuple[Span, ...]:
        if is_projected(self) and self._unsteady:
            unknown = tuple((client, _UNKNOWN_ROUND) for client, _ in self._rehearsed[-1].payloads)
            return (*self._rehearsed, Span(self.rehearsed_rounds + 1, self.rounds, unknown))
        if _repeats_a_round(self):
            return (*self._rehearsed[:-1], self._rehearsed[-1]._replace(last=self.rounds))
        return self._rehearsed

    @functools.cached_property
    def _basis(self) -> Basis:
        payloads = run_spans.distinct_payloads(self._rehearsed)
        return Basis.of(t.tensors for payload in payloads for t in payload.transfers)


def spans(run: Run) -> tuple[Span, ...]:
    """Returns the whole run.

    Projected rounds are part of the last span. Those of an unsteady run are a span of their own,
    in which each client moves one tensor of unknown size each way.
    """
    return run._spans


def rehearsed_spans(run: Run) -> tuple[Span, ...]:
    """Returns the rounds that were run."""
    return run._rehearsed


def distinct_payloads(run: Run) -> list[Payload]:
    """Returns each different round of a client, once."""
    return run_spans.distinct_payloads(run._spans)


def sent_tensors(run: Run) -> list[tuple[Direction, Inventory]]:
    """Returns what each different rehearsed round of a client moves, in each direction."""
    sides: dict[tuple[object, ...], tuple[Direction, Inventory]] = {}
    for payload in run_spans.distinct_payloads(run._rehearsed):
        for way in DIRECTIONS:
            going = [transfer.tensors for transfer in run_totals.going(payload, way)]
            if going and (key := (way, *map(id, going))) not in sides:
                sides[key] = way, going[0] if len(going) == 1 else getattr(payload, way)
    return list(sides.values())


def assumed_in(run: Run) -> tuple[Assumption, ...]:
    """Returns each different thing that `assume` and `bits` said of a tensor."""
    return assumptions.made_in(sent_tensors(run))


def provenance(run: Run) -> Provenance:
    return run._provenance


def is_projected(run: Run) -> bool:
    return run.rounds > run.rehearsed_rounds


def why_unsteady(run: Run) -> str | None:
    """Says why the rounds after the rehearsed ones are unknown, and what to do.

    It is `None` if the rounds were steady, or if there are no later ones.
    """
    return run._unsteady


def why_others_may_be_heavier(run: Run) -> str | None:
    """Says that a client which wasn't rehearsed may move more than any that was, if one may.

    That is so where the run goes on past its rehearsed rounds, and samples clients that differ.
    """
    goes_on = is_projected(run) or run.stopped or run._provenance.next_round
    has_a_round = any(span.first for span in run._rehearsed)
    one_more = _projection(run)._replace(later=1)
    if goes_on and has_a_round and run_sampling.has_unseen_among_unequals(one_more):
        return (
            "the clients differ in size, and later rounds may pick one that wasn't rehearsed;"
            " rehearse every round, or exclude what differs"
        )
    return None


def has_declared_width(run: Run) -> bool:
    """Whether the user said at what width some tensor is really sent."""
    return run._basis is Basis.PACKED


def basis_of(run: Run) -> Basis:
    """Returns the basis of the headline figures, which is packed where a width was declared."""
    return run._basis


def sent_bytes(run: Run, direction: Direction, basis: Basis | None = None) -> Size:
    """Returns the function that gives a payload's bytes in one direction, by default `basis_of`."""
    size = (basis or basis_of(run)).total
    return lambda sent: sum(size(t.tensors) for t in run_totals.going(sent, direction))


def directions_counted(run: Run) -> set[Direction]:
    """Returns the directions in which there is any message."""
    payloads = run_spans.distinct_payloads(run._rehearsed)
    return {transfer.direction for payload in payloads for transfer in payload.transfers}


def clients_that_ran(run: Run) -> int:
    """Returns how many of the clients took part in any round, from round 1 on."""
    return len({client for span in run._rehearsed if span.first for client, _ in span.payloads})


def scores(run: Run) -> dict[str, dict[int, float]]:
    """Returns each score by its name, and then by the number of rounds that came before it."""
    found: dict[str, dict[int, float]] = {}
    for number, values in sorted(run._provenance.scores, key=lambda one: one.round):
        for name, value in values:
            found.setdefault(name, {})[number] = value
    return found


def round_name(run: Run, number: int) -> Hashable:
    """Returns a `Meter`'s label of a round, or `None`. Labels that count up go on doing so."""
    names = run._provenance.round_names
    if isinstance(names, range) and number:
        return names.start + number - 1
    return names[number - 1] if 0 < number <= len(names) else None


def round_text(run: Run, number: int) -> str:
    """Names a round as "round 3", by a `Meter`'s label if it has one."""
    name = round_name(run, number)
    return f"round {number:,}" if name is None else f"round {name!r}"


def client_text(run: Run, client: int) -> str:
    """Names a client as "client 3" or "client 'ann'", by a `Meter`'s label if it has one."""
    names = run._provenance.client_names
    return f"client {(names[client] if client < len(names) else client)!r}"


def place_in_words(run: Run, number: int, client: int) -> str:
    return f"{client_text(run, client)} in {round_text(run, number)}"


def heaviest_at(run: Run, size: Size) -> tuple[int, int, Payload] | None:
    """Returns the first (round, client, payload) at which `size` is greatest, if there is any."""
    sizes = {id(payload): size(payload) for payload in distinct_payloads(run)}
    places = ((span.first, *turn) for span in run._spans for turn in span.payloads)
    return max(places, key=lambda place: sizes[id(place[2])], default=None)


def mean(run: Run, size: Size) -> Fraction:
    """Returns the mean of `size` over each client's each round, from round 1 on."""
    rounds = [span for span in run._spans if span.first]
    turns = sum(span.length * len(span.payloads) for span in rounds)
    return Fraction(run_totals.by_client(rounds, size).total(), turns or 1)


def cumulative(
    run: Run, size: Size, rounds: Iterable[int], way: Direction | None = None
) -> dict[int, Amount]:
    """Returns the sum of `size` up to the end of each of `rounds`.

    A sum is exact if all bytes up to there are known, in the direction `way` or else in both.
    """
    unknown = functools.partial(run_totals.unknown_messages, direction=way)
    rounds = list(rounds)
    sums, unknowns = (run_totals.up_to(run._spans, one, rounds) for one in (size, unknown))
    return {
        number: Amount(amount, run.complete and not missing, number > run.rehearsed_rounds)
        for number, amount, missing in zip(rounds, sums, unknowns, strict=True)
    }


def add_up(run: Run, size: Size, scope: Scope = "server_per_run") -> int:
    """Adds up `size` over the whole run, its heaviest round, or its heaviest client.

    For the heaviest client, the size of a payload must be the sum of its transfers' sizes. In
    projected rounds, sampled clients are taken to be picked equally often.
    """
    if scope == "server_per_round":
        return max(run_totals.per_round(run._spans, size), default=0)
    if scope == "server_per_run":
        return run_totals.by_client(run._spans, size).total()
    return run_sampling.expected_of_a_client(_projection(run), size)


def bounds(run: Run, size: Size, scope: Literal["client_per_run", "server_per_run"]) -> Bounds:
    """Bounds the heaviest client's total, or the run's, whichever clients the later rounds pick.

    The size of a payload must be the sum of its transfers' sizes. A size that is unknown in a
    rehearsed round counts as `size` gives it.
    """
    if scope == "client_per_run":
        found = run_sampling.bounds_of_a_client(_projection(run), size)
    else:
        found = run_sampling.bounds_of_all(_projection(run), size)
    is_open = not run.complete or (
        is_projected(run) and (why_unsteady(run) or why_others_may_be_heavier(run))
    )
    return found._replace(most=None) if is_open else found


def with_messages(run: Run, change: Callable[[Payload], Payload]) -> Run:
    """Returns `run` with each client's round changed, and likewise the next round's opening."""
    changed = {
        id(sent): change(sent).transfers for sent in run_spans.distinct_payloads(run._rehearsed)
    }
    rehearsed = run_spans.spans_of(
        (span.first, span.last, {client: changed[id(sent)] for client, sent in span.payloads})
        for span in run._rehearsed
    )
    known = run._provenance
    if seen := known.next_round:
        opening = (t for one in seen.opening for t in change(Payload((one,))).transfers)
        known = known._replace(next_round=seen._replace(opening=tuple(dict.fromkeys(opening))))
    outdated = unsteady_warning(run)
    warnings = tuple(warning for warning in run.warnings if warning != outdated)
    run = dataclasses.replace(run, _rehearsed=rehearsed, _provenance=known, warnings=warnings)
    return with_warnings(run, filter(None, [unsteady_warning(run)]))


def unsteady_warning(run: Run) -> str | None:
    """Returns `why_unsteady`, unless the user chose a length at which all rounds were run."""
    return why_unsteady(run) if is_projected(run) or run.stopped else None


def with_warnings(run: Run, warnings: Iterable[str]) -> Run:
    """Returns `run` with those of `warnings` that it lacks."""
    return dataclasses.replace(run, warnings=tuple(dict.fromkeys([*run.warnings, *warnings])))


def with_known_total(run: Run, total: Total) -> Run:
    """Gives `run` a total that was kept as its messages came, which spares adding them up."""
    vars(run)["total"] = _qualified(run, total)
    return run


def _repeats_a_round(run: Run) -> bool:
    has_last_round = run._rehearsed and run._rehearsed[-1].last == run.rehearsed_rounds > 0
    return bool(has_last_round) and is_projected(run)


def _projection(run: Run) -> run_sampling.Projection:
    is_known = _repeats_a_round(run) and not why_unsteady(run)
    later = run.rounds - run.rehearsed_rounds if is_known else 0
    return run_sampling.Projection(run._rehearsed, later, run.clients, not run._provenance.metered)


def _qualified(run: Run, total: Total) -> Total:
    """Returns `total` without what the run can't vouch for."""
    unknown: dict[str, Any] = {}
    if not run.data or not run.complete or run._provenance.metered:
        unknown["wire_bytes"] = None
    if not run.complete:
        unknown |= {"exact": False, "exact_bytes": False}
    return Total(*(dataclasses.replace(traffic, **unknown) for traffic in total))

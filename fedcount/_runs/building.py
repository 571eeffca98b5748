"""From a log of messages to a `Run`."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

from fedcount._core import run as runs
from fedcount._core import units
from fedcount._core.errors import some
from fedcount._core.payload import Transfer
from fedcount._core.provenance import NextRound, Provenance, as_names
from fedcount._core.run import Run
from fedcount._core.run_spans import spans_of
from fedcount._runs import advice
from fedcount._runs.message_log import LoggedMessage, MessageLog

_WITHOUT_DATA = "rehearsed without data, which assumes that training changes no shape"
_NO_WIRE = "; the size on the wire is unknown, as Flower sends equal arrays once"


def build_run(
    log: MessageLog, rounds: int | None = None, data: bool = True, *, to_planned: bool = False
) -> Run:
    """Returns the run, projected to `rounds`.

    With `to_planned` and no `rounds`, one that was stopped is projected to the program's length.
    """
    messages = [sent for sent in log.messages if sent.is_sent]
    rehearsed = messages[-1].round if messages else 0
    if log.complete:  # Its last rounds may have had no message.
        rehearsed = max(rehearsed, log.rounds if log.stopped is None else log.stopped.round - 1)
    planned = _planned_rounds(log, rehearsed)
    if to_planned and log.stopped is not None:
        rounds = rounds or planned
    run = Run(
        spans_of(_by_round(messages, data)),
        rounds=max(rounds or 0, rehearsed),
        rehearsed_rounds=rehearsed,
        planned_rounds=planned,
        clients=log.clients,
        data=data,
        complete=log.complete,
        stopped=log.stopped is not None and rounds is None,
    )
    known = Provenance(
        log.clients_from,
        _next_round(log, rehearsed),
        metered=log.metered,
        client_names=as_names(log.client_names[: log.clients]),
        round_names=as_names(log.round_names[:rehearsed]),
        scores=tuple(one for one in log.scores if data and one.values and one.round <= rehearsed),
        unknown_sizes=log.unknown_sizes,
        discarded=log.discarded,
        protection=log.protection,
    )
    run = dataclasses.replace(run, _provenance=known)
    # A server lets go of a message once its client has it, so a client alone is spared nothing.
    if log.clients > 1:
        spared = sum(sent.spared_bytes * advice.repeats(run, sent) for sent in messages)
        known = known._replace(spared_wire_bytes=spared)
        run = dataclasses.replace(run, _provenance=known)
    costs = advice.about(run, messages)
    warnings = [*_caveats(run, log), *costs, *_about_files(log, data)]
    if log.clients_from == "default":
        warnings.append(
            f"nothing says how many nodes there are, so the run has the default of {run.clients:,};"
            " give the number with --nodes, or with nodes in a budget"
        )
    known = known._replace(advice=tuple(costs))
    return dataclasses.replace(run, warnings=tuple(dict.fromkeys(warnings)), _provenance=known)


def _planned_rounds(log: MessageLog, rehearsed: int) -> int | None:
    """Returns how many rounds the program has, or `None` if that isn't known.

    One that was stopped in its second loop, or past its first, may start any number of loops.
    """
    if not log.plans:
        return None
    is_open_ended = log.stopped is not None and (len(log.plans) > 1 or log.plans[-1] <= rehearsed)
    return None if is_open_ended else log.plans[-1]


def _next_round(log: MessageLog, rehearsed: int) -> NextRound | None:
    if log.stopped is None:
        return None
    # Each client's first message of each type, in each direction.
    first: dict[tuple[object, ...], LoggedMessage] = {}
    for sent in log.messages:
        if not sent.is_sent and sent.round <= log.stopped.round:
            first.setdefault((sent.client, sent.direction, sent.message_type), sent)
    unsent = {id(sent.tensors): sent for sent in first.values()}.values()
    opening = (Transfer(sent.direction, sent.message_type, 1, sent.tensors) for sent in unsent)
    return NextRound(tuple(dict.fromkeys(opening)), max((rehearsed + 1, *log.plans)))


def _caveats(run: Run, log: MessageLog) -> Iterator[str]:
    if not run.data:
        yield _WITHOUT_DATA + ("" if log.metered else _NO_WIRE)
    if run.stopped:
        yield (
            f"the app goes on after {units.plural(run.rounds, 'round')}, and the total is only of"
            f" those; give the run's length with --rounds {run.planned_rounds or ''}".rstrip()
        )
    yield from log.warnings
    if unsteady := runs.unsteady_warning(run):
        yield unsteady


def _about_files(log: MessageLog, data: bool) -> Iterator[str]:
    if log.discarded:
        hint = "; --in-place keeps what it writes" if data else ""
        yield f"the program wrote {some(log.discarded, 3)}, which the rehearsal threw away{hint}"
    if log.protection == "python":
        yield (
            "this system has neither overlays nor Landlock, so your files were guarded only from"
            " Python and the frameworks' savers, and not from other compiled code or subprocesses"
        )


def _by_round(
    log: Sequence[LoggedMessage], data: bool
) -> Iterator[tuple[int, int, dict[int, list[Transfer]]]]:
    for number, messages in itertools.groupby(log, lambda sent: sent.round):
        by_client: dict[int, list[Transfer]] = {}
        for sent in messages:
            transfer = Transfer(
                sent.direction,
                sent.message_type,
                sent.phase,
                sent.tensors,
                wire_bytes=sent.wire_bytes if data else None,
            )
            by_client.setdefault(sent.client, []).append(transfer)
        yield number, number, by_client

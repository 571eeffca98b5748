"""From a log of messages to a `Run`."""

import dataclasses
import itertools
from collections.abc import Iterator

from fedcount._core import units
from fedcount._core.payload import Transfer
from fedcount._core.run import Run, spans_of
from fedcount._runs import advice
from fedcount._runs.message_log import MessageLog

_WITHOUT_DATA = (
    "rehearsed without data, which assumes that a call that was skipped changes no shape; the size"
    " on the wire is unknown, as Flower sends equal arrays once"
)


def build_run(log: MessageLog, rounds: int | None = None, data: bool = True) -> Run:
    rehearsed = log.messages[-1].round if log.messages else 0
    run = Run(
        spans_of(_by_round(log, data)),
        rounds=max(rounds or 0, rehearsed),
        rehearsed_rounds=rehearsed,
        clients=log.clients,
        data=data,
        complete=log.complete,
        stopped=log.stopped is not None and rounds is None,
    )
    warnings = [] if data else [_WITHOUT_DATA]
    if run.stopped:
        warnings.append(
            f"the app goes on after {units.plural(rehearsed, 'round')}, and the total is only of"
            " those; give the run's length with --rounds"
        )
    warnings += log.warnings
    if rounds != rehearsed:
        warnings += _growth(log)
    warnings += advice.about(run, log)
    return dataclasses.replace(run, warnings=tuple(dict.fromkeys(warnings)))


def _growth(log: MessageLog) -> list[str]:
    """The first message of the next round is seen as the app is stopped, and may be heavier."""
    if log.stopped is None or not log.messages:
        return []
    last, (message_type, next_bytes) = log.messages[-1].round, log.stopped
    before = [
        sent.tensors
        for sent in log.messages
        if (sent.round, sent.direction, sent.message_type) == (last, "down", message_type)
    ]
    most = max((tensors.where(role="model").bytes for tensors in before), default=None)
    if most is None or next_bytes <= most or not all(tensors.exact for tensors in before):
        return []
    return [
        f"round {last + 1:,} was not rehearsed, but it opens with {units.size(next_bytes)} of"
        f" arrays for a client, where round {last:,} had {units.size(most)}; raise --stop-after"
    ]


def _by_round(log: MessageLog, data: bool) -> Iterator[tuple[int, int, dict[int, list[Transfer]]]]:
    for number, messages in itertools.groupby(log.messages, lambda sent: sent.round):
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

"""Builds a `Run` from a log written by hand, with no Flower."""

import functools

import fedcount
from fedcount._rehearsal.flower.message_counter import meaning_of
from fedcount._runs import building, events, exchanges, log_builder
from fedcount._runs.message_log import LoggedMessage, MessageLog
from fedcount._runs.rounds import Batch

_tensors = functools.cache(fedcount.describe)


def exchange(number, client, down, up, kind="train", phase=1, unchanged=()):
    """`down` and `up` are the type of one tensor. Each message is 100 bytes on the wire."""

    def tensors(text):
        (tensor,) = _tensors(text)
        return fedcount.Inventory([fedcount.Tensor(f"{kind}/arrays/w", tensor.shape, tensor.dtype)])

    meaning = meaning_of(kind, ())
    return [
        LoggedMessage(number, client, phase, "down", kind, tensors(down), 100, (), meaning),
        LoggedMessage(number, client, phase, "up", kind, tensors(up), 100, unchanged, meaning),
    ]


def run_of(*exchanges, clients=2, rounds=None, data=True, stopped=False, **details):
    messages = tuple(sent for pair in exchanges for sent in pair)
    log = MessageLog(
        messages, clients, events.Stopped(messages[-1].round + 1) if stopped else None, **details
    )
    return building.build_run(log, rounds, data)


def played(*rounds, clients=2, plans=(), stopped=False, source="given", **options):
    """Makes a run from events. A round maps clients to (down, up), each a `Measured` or bytes.

    With `stopped`, the last round only opens. `plans` has each loop's length by its first round.
    """
    builder = log_builder.LogBuilder()
    counter = exchanges.ExchangeCounter(builder.add, meaning_of)
    counter.meet(range(clients))
    builder.add(events.ClientsChosen(source))
    for number, by_client in enumerate(rounds, start=1):
        batch = counter.begin(Batch(number, "train", frozenset(by_client)))
        if number in plans:
            counter.plan(exchanges.Loop(number, plans[number]))
        for client, (down, up) in by_client.items():
            awaited = counter.down(batch, client, "train", _measured(down))
            if not (stopped and number == len(rounds)):
                counter.up(awaited, _measured(up))
    builder.add(events.Stopped(len(rounds)) if stopped else events.Finished())
    length = options.pop("length", None)
    return building.build_run(builder.log(), length, **options)


def _measured(message):
    if isinstance(message, int):
        return exchanges.Measured((fedcount.Tensor("arrays/w", (message,), "int8"),), message + 100)
    return message

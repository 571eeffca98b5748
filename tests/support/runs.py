"""Builds a `Run` from a log written by hand, with no Flower."""

import functools

import fedcount
from fedcount._rehearsal.flower.message_counter import meaning_of
from fedcount._runs import building
from fedcount._runs.events import Stopped
from fedcount._runs.message_log import LoggedMessage, MessageLog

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
    log = MessageLog(messages, clients, Stopped("train", 0) if stopped else None, **details)
    return building.build_run(log, rounds, data)

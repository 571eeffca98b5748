"""Builds a `Run` from a log written by hand, with no Flower."""

import functools

import fedcount
from fedcount._rehearsal import summary
from fedcount._rehearsal.log import Log, Sent

_tensors = functools.cache(fedcount.describe)


def exchange(number, client, down, up, kind="train", phase=1, unchanged=()):
    """`down` and `up` are the type of one tensor. Each message is 100 bytes on the wire."""

    def tensors(text):
        (tensor,) = _tensors(text)
        return fedcount.Inventory([fedcount.Tensor(f"{kind}/arrays/w", tensor.shape, tensor.dtype)])

    return [
        Sent(number, client, phase, "down", kind, tensors(down), 100),
        Sent(number, client, phase, "up", kind, tensors(up), 100, unchanged),
    ]


def run_of(*exchanges, clients=2, rounds=None, data=True, **details):
    messages = tuple(sent for pair in exchanges for sent in pair)
    return summary.run_of(Log(messages, clients, **details), rounds, data)

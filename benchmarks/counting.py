"""`count_tensors_in_type` beside TFF's private original."""

import functools
import itertools

import numpy as np
import tensorflow_federated as tff
from tensorflow_federated.python.core.impl.types import type_analysis

import fedcount
from benchmarks import measure


def tensor(*shape: int) -> tff.TensorType:
    return tff.TensorType(np.float32, shape)


def dense(inputs: int, outputs: int) -> tff.StructType:
    return tff.StructType([("kernel", tensor(inputs, outputs)), ("bias", tensor(outputs))])


def balanced_tree(depth: int) -> tff.StructType:
    """Returns a binary tree in which no two tensors, and so no two subtrees, are alike."""
    level = [tensor(n + 1, 3) for n in range(2**depth)]
    while len(level) > 1:
        level = [tff.StructType(pair) for pair in zip(level[::2], level[1::2], strict=True)]
    return level[0]


def types() -> dict[str, tff.StructType]:
    deep = tensor(3)
    for level in range(300):  # The original overflows the stack not far beyond.
        deep = tff.StructType([tensor(level + 1, 2), deep])
    norm = tff.StructType([("gamma", tensor(768)), ("beta", tensor(768))])
    attention = [(name, dense(768, 768)) for name in ("query", "key", "value", "output")]
    layer = tff.StructType([*attention, norm, dense(768, 3072), dense(3072, 768), norm])
    weights = [tensor(30_522, 768), tensor(512, 768), norm, *[layer] * 12, dense(768, 768)]
    sizes = [784, 512, 256, 128, 64, 10]
    small = [part for pair in itertools.pairwise(sizes) for part in dense(*pair)]
    return {
        "flat, 10,000 tensors, all different": tff.StructType(
            [tensor(n, 3) for n in range(10_000)]
        ),
        "a balanced tree of 4,096 tensors, all different": balanced_tree(12),
        "nested 300 deep": deep,
        "BERT-base's weights, by layer": tff.StructType(weights),
        "a model of 10 tensors": tff.StructType(small),
    }


def row(name: str, type_spec: tff.StructType) -> list[str]:
    counters = (type_analysis.count_tensors_in_type, fedcount.count_tensors_in_type)
    assert counters[0](type_spec) == counters[1](type_spec)
    theirs, ours = measure.seconds(*(functools.partial(count, type_spec) for count in counters))
    return [name, measure.time_text(theirs), measure.time_text(ours), f"{theirs / ours:.1f}×"]


def main() -> None:
    rows = (row(*case) for case in types().items())
    measure.table("Counting a type", ["type", "TFF", "fedcount", "faster"], rows)

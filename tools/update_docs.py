"""Writes the tables in docs/reference/rounds.md, and the README's chart. Run by `make docs`."""

import functools
import re
import sys
from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf
import tensorflow_federated as tff

import fedcount
from fedcount._report import payloads
from tests.support import keras_models, learning

_DOCS = Path("docs")
_CNN = keras_models.mcmahan_cnn
_SPEC = (tf.TensorSpec([None, 28, 28, 1]), learning.SPEC[1])


def factories() -> dict[str, object]:
    aggregators = tff.aggregators
    return {
        "learning.robust_aggregator()": tff.learning.robust_aggregator(),
        "learning.dp_aggregator(1.0, 100)": tff.learning.dp_aggregator(1.0, 100),
        "learning.compression_aggregator()": tff.learning.compression_aggregator(),
        "learning.secure_aggregator()": tff.learning.secure_aggregator(),
        "learning.ddp_secure_aggregator(1.0, 100)": tff.learning.ddp_secure_aggregator(1.0, 100),
        "SumFactory()": aggregators.SumFactory(),
        "MeanFactory()": aggregators.MeanFactory(),
        "UnweightedMeanFactory()": aggregators.UnweightedMeanFactory(),
        "SecureSumFactory(1.0)": aggregators.SecureSumFactory(1.0),
        "DifferentiallyPrivateFactory.gaussian_fixed(1.0, 100, 1.0)": (
            aggregators.DifferentiallyPrivateFactory.gaussian_fixed(1.0, 100, 1.0)
        ),
        "EncodedSumFactory.quantize_above_threshold(4, 20000)": (
            aggregators.EncodedSumFactory.quantize_above_threshold(4, 20_000)
        ),
        "HadamardTransformFactory()": aggregators.HadamardTransformFactory(),
        "DiscreteFourierTransformFactory()": aggregators.DiscreteFourierTransformFactory(),
        "UnweightedReservoirSamplingFactory(10)": aggregators.UnweightedReservoirSamplingFactory(
            10
        ),
    }


def table(title: str, rounds: Mapping[str, fedcount.Payload]) -> str:
    lines = [f"| {title} | down | up |", "|---|--:|--:|"]
    for name, sent in rounds.items():
        assert sent.down.exact and sent.up.exact, name
        up = f"{sent.up.bytes:,}"
        if sent.up.secure_elements:
            up += f" ({sent.up.packed_bytes:,} packed, {payloads.secure_share(sent.up)} secure)"
        lines.append(f"| `{name}` | {sent.down.bytes:,} | {up} |")
    return "\n".join(lines)


def main() -> None:
    builders = learning.algorithms(
        functools.partial(learning.variable_model, _CNN, _SPEC),
        functools.partial(learning.reconstruction_model, _CNN, _SPEC, shared=-1),
    )
    tables = [
        table("algorithm", {name: fedcount.payload(build()) for name, build in builders.items()}),
        table(
            "aggregator", {name: fedcount.payload(one, _CNN) for name, one in factories().items()}
        ),
    ]
    page = _DOCS / "reference/rounds.md"
    written = "\n\n".join(["", *tables, ""])
    page.write_text(
        re.sub(r"(?s)(?<=<!-- make docs -->).*(?=<!-- end -->)", written, page.read_text())
    )

    sys.path.insert(0, "examples")
    import accuracy_against_bytes

    accuracy_against_bytes.comparison().plot().savefig(_DOCS / "accuracy.svg")


if __name__ == "__main__":
    main()

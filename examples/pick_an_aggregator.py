"""Picks the most precise aggregator whose upload fits a client's uplink."""

import tensorflow_federated as tff
from models import mcmahan_cnn

import fedcount

UPLINK_BITS_PER_SECOND = 2_000_000
SECONDS_ALLOWED = 5


def quantized(bits):
    factory = tff.aggregators.EncodedSumFactory.quantize_above_threshold(bits, threshold=20_000)
    return tff.aggregators.MeanFactory(factory)


candidates = {"float32": tff.aggregators.MeanFactory()}
candidates |= {f"{bits} bits": quantized(bits) for bits in (8, 4, 2)}
sent = {name: fedcount.payload(factory, mcmahan_cnn) for name, factory in candidates.items()}
print(fedcount.compare(sent))

most = UPLINK_BITS_PER_SECOND * SECONDS_ALLOWED // 8
fitting = [name for name, one in sent.items() if one.up.exact and one.up.bytes <= most]
print(f"\nFor {most:,} bytes a round, pick: {fitting[0] if fitting else 'none of these'}")

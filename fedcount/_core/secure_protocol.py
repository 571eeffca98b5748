"""An estimate of what secure sums cost under the protocol of Bonawitz et al. 2017.

In "Practical Secure Aggregation for Privacy-Preserving Machine Learning", one of n clients with
m inputs of b bits moves (7n − 4) × 256 + m × ⌈log₂(n(2^b − 1) + 1)⌉ bits.
"""

import math

from fedcount._core.payload import Payload, Transfer

_MODULAR_SUM = "federated_secure_modular_sum"
# Flower's secure tensors come under other names, as its messages hold their protocol already.
_SUMS = ("federated_secure_sum", "federated_secure_sum_bitwidth", _MODULAR_SUM)
_BITS_OF_A_KEY_OR_SHARE = 256


def applies_to(payload: Payload) -> bool:
    return bool(_sums(payload))


def estimated_bytes(payload: Payload, clients: int) -> int | None:
    """Returns what one client moves for the secure sums, both ways, or `None` if it is unknown.

    The sums of one phase share one exchange of keys, as they can go up as one vector.
    """
    sums = _sums(payload)
    phases = {transfer.phase for transfer in sums}
    bits = len(phases) * (7 * clients - 4) * _BITS_OF_A_KEY_OR_SHARE
    for transfer in sums:
        # A modular sum may wrap around, so it needs no room for the other clients' inputs.
        addends = 1 if transfer.intrinsic == _MODULAR_SUM else clients
        for tensor in transfer.tensors:
            if tensor.elements is None or tensor.bits is None:
                return None
            bits += tensor.elements * _bits_of_sum(math.ceil(tensor.bits), addends)
    return (bits + 7) // 8


def _sums(payload: Payload) -> list[Transfer]:
    return [t for t in payload.transfers if t.intrinsic in _SUMS and t.tensors]


def _bits_of_sum(bits: int, addends: int) -> int:
    # A file may declare any width. Past this one, each further bit only adds a bit.
    low = min(bits, addends.bit_length())
    return bits - low + (addends * ((1 << low) - 1)).bit_length()

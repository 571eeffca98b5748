"""How many bits can each weight have, if a client may send 1 MB a round?

python examples/sweep_bits.py
fedcount sweep examples/sweep_bits.py:quantized --value-type examples/models.py:mcmahan_cnn \
    --vary bits=1..16 --max-up 1MB
"""

import tensorflow_federated as tff
from models import mcmahan_cnn

import fedcount


def quantized(bits, threshold=20_000):
    """Quantizes each tensor that has more elements than `threshold`."""
    return tff.aggregators.EncodedSumFactory.quantize_above_threshold(bits, threshold)


if __name__ == "__main__":
    swept = fedcount.sweep(quantized, {"bits": range(1, 17)}, max_up="1 MB", value_type=mcmahan_cnn)
    print(swept)

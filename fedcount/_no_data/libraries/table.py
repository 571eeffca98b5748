"""The libraries whose calls have rules, in the order in which they are asked."""

from fedcount._no_data import files, layers
from fedcount._no_data.libraries import gpu, jax, keras, numpy, python, sklearn, torch, transformers

RULES = (
    gpu.rule,
    files.rule,
    transformers.rule,
    torch.rule,
    keras.rule,
    layers.rule,
    jax.rule,
    sklearn.rule,
    numpy.rule,
    python.rule,
)

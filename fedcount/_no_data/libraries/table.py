"""The libraries that have habits of their own, in the order in which they are asked."""

from fedcount._no_data.libraries import (
    files,
    gpu,
    hydra,
    jax,
    keras,
    numpy,
    python,
    random,
    sklearn,
    torch,
    transformers,
)

MODULES = (hydra, python, gpu, transformers, files, random, torch, keras, jax, sklearn, numpy)

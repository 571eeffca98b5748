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

# `files` takes any `read_*` of a text for a file's, so the readers of pandas come before it.
MODULES = (hydra, python, gpu, transformers, sklearn, files, random, torch, keras, jax, numpy)

"""The libraries that are known, in the order in which they are asked."""

from fedcount._no_data.libraries import (
    downloads,
    files,
    gpu,
    hydra,
    jax,
    keras,
    mlx,
    numpy,
    python,
    random,
    sklearn,
    system,
    torch,
    trainers,
    transformers,
)

# `files` takes any `read_*` of a text for a file's, so the readers of pandas come before it.
MODULES = (
    *(hydra, python, gpu, downloads, trainers, transformers, sklearn, system, files, random),
    *(torch, keras, jax, mlx, numpy),
)

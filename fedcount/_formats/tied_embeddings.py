"""Finds a Hugging Face model's tied embeddings, where its file holds them more than once.

safetensors can't store a tie, and a `state_dict` loses it when it is moved or sharded.
transformers leaves the copies out, but other tools write them.
"""

import os
from pathlib import Path

from fedcount._core import disk, limits, text
from fedcount._core.errors import naming
from fedcount._core.tensor import changed
from fedcount._formats.stored import Contents, Stored

# The names of a table of embeddings, and then of the heads that may be tied to one.
_LAYERS = (
    *("shared", "wte", "word_embeddings", "embed_in", "embed_tokens"),
    *("lm_head", "embed_out", "proj_out", "vocab_projector", "predictions.decoder"),
    "lm_head.decoder",
)
_ENDINGS = tuple(f"{layer}.weight" for layer in _LAYERS)


def marked(contents: Contents, folder: Path) -> Contents:
    """Gives the copies the role "duplicate", if the config in `folder` allows a tie."""
    alike: dict[object, list[Stored]] = {}
    for item in contents.stored:
        if item.key.endswith(_ENDINGS) and _may_be_a_copy(item):
            alike.setdefault((item.tensor.shape, item.tensor.dtype), []).append(item)
    suspects = [group for group in alike.values() if len(group) > 1]
    if not suspects or not _may_tie(folder / "config.json"):
        return contents
    copies = set()
    for group in suspects:
        originals: dict[bytes, str] = {}
        for item in sorted(group, key=_precedence):
            if originals.setdefault(_first_values(item), item.key) != item.key:
                copies.add(item.key)
    return contents.with_tensors(
        [changed(t, role="duplicate") if t.path in copies else t for t in contents.tensors]
    )


def _may_be_a_copy(item: Stored) -> bool:
    """Whether a tensor is a weight of a bare `state_dict`, whose ties may have been lost.

    A whole module knows its own ties, and a checkpoint may hold several models.
    """
    tensor = item.tensor
    is_in_state_dict = tensor.trainable is None and "/" not in item.key
    return bool(is_in_state_dict and tensor.role == "model" and tensor.bytes and item.pieces)


def _may_tie(config: Path) -> bool:
    """Whether a model's config allows its head to be tied to its embeddings.

    A config may leave the setting out where it is true.
    """
    if not os.path.isfile(config):
        return False
    with naming(config):
        settings = text.json_object(disk.read_bytes(config, limits.HEADER_BYTES), "the config")
    return bool(settings.get("tie_word_embeddings", "model_type" in settings))


def _precedence(item: Stored) -> int:
    return next(at for at, ending in enumerate(_ENDINGS) if item.key.endswith(ending))


def _first_values(item: Stored) -> bytes:
    """Returns the bytes of a tensor's first chunk.

    One chunk is enough to show that a head was trained apart, whatever the config says.
    """
    assert item.pieces
    return next(next(item.pieces()).chunks).tobytes()

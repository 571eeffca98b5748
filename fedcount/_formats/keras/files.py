"""Keras's files: legacy `.h5`, `.weights.h5` (sharded too), and `.keras` (unzipped too)."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from fedcount._core import disk, limits, text
from fedcount._core.errors import FedcountError, damaged, naming
from fedcount._core.tensor import Role, Tensor
from fedcount._formats import placeholders, presence
from fedcount._formats.candidate import Candidate
from fedcount._formats.keras import hdf5, keras_layers, legacy_roles, v3_roles
from fedcount._formats.locating import folders, shard_names
from fedcount._formats.stored import Contents, Piece, Stored

_VARIABLE = re.compile(r"(?:(.*)/)?vars/([^/]+)")
_CONFIG, _METADATA = "config.json", "metadata.json"
_WEIGHTS, _INDEX = folders.KERAS_WEIGHTS
_SHARD = re.compile(r".*_(\d{5})\.weights\.h5", re.IGNORECASE)
# Up to this size, the checksum costs less than opening the file with HDF5 does.
_QUICKLY_VERIFIED_BYTES = 4 << 20


def read_h5(file: Candidate) -> Contents:
    listing = _listing(file.path)
    for root in ("model_weights", ""):
        if any(key.startswith("layer_names") for key in listing.attributes.get(root, {})):
            return _legacy(listing, root)
    contents = _v3([listing], None)
    if _is_a_shard(file.path.name, listing):
        return contents.as_lower_bound(
            f"{file.path.name} is taken for one shard, by its name, and the others aren't counted"
        )
    return contents


def _is_a_shard(name: str, listing: hdf5.Listing) -> bool:
    """Whether a `.weights.h5` is one shard of a model.

    An epoch's whole weights may be named alike, but they hold the model's own group. Of shards only
    the first does, so that one can't be told from the weights of epoch 0.
    """
    numbered, root = _SHARD.fullmatch(name), listing.attributes.get("vars")
    return bool(numbered and (root is None or (int(numbered[1]) == 0 and "name" in root)))


def read_archive(file: Candidate) -> Contents | None:
    archive = file.archive
    configs = [name for name in archive.members if name.rpartition("/")[2] == _CONFIG]
    if not configs:
        return None
    archive.starts()  # For its check: `metadata.json` may rightly be absent.
    # An archive that was zipped again may have everything in a folder.
    folder = min(configs, key=len).removesuffix(_CONFIG)
    names = [folder + _WEIGHTS]
    if names[0] not in archive.members and folder + _INDEX in archive.members:
        shards = shard_names.in_map(Path(folder), _weight_map(archive.read(folder + _INDEX)))
        names = [shard.as_posix() for shard in shards]
    if missing := [name for name in names if name not in archive.members]:
        raise FedcountError(
            f"a .keras archive with no {missing[0]}; weights saved as npz are pickled"
        )

    def verify() -> None:
        for name in names:
            archive.verify(name)

    def verified(pieces: Callable[[], Iterator[Piece]]) -> Iterator[Piece]:
        verify()
        return pieces()

    if sum(archive.members[name].file_size for name in names) <= _QUICKLY_VERIFIED_BYTES:
        verify()
    has_metadata = folder + _METADATA in archive.members
    model = _model(
        archive.read(folder + _CONFIG), archive.read(folder + _METADATA) if has_metadata else b"{}"
    )
    contents = _v3([_listing(functools.partial(archive.seekable, name)) for name in names], model)
    # HDF5 seeks as it reads, so it never meets the archive's checksum.
    stored = [
        item._replace(pieces=functools.partial(verified, item.pieces))
        for item in contents.stored
        if item.pieces
    ]
    return Contents(stored, contents.warnings, ranks=contents.ranks)


def read_unzipped(folder: Path) -> Contents:
    """Reads an unzipped `.keras` folder: its config, and `model.weights.h5` or its shards.

    Keras loads only these files, whatever other weights lie beside them.
    """

    def read(name: str) -> bytes:
        placeholders.check_is_real(folder / name)
        return disk.read_bytes(folder / name, limits.HEADER_BYTES)

    paths = [folder / _WEIGHTS]
    if not presence.is_there(paths[0]):
        paths = shard_names.in_map(folder, _weight_map(read(_INDEX)))
    return _v3(_shards(paths), _model(read(_CONFIG), read(_METADATA)))


def read_sharded(index: Candidate) -> Contents:
    return _v3(_shards(shard_names.in_map(index.path.parent, index.document["weight_map"])), None)


def _weight_map(index: bytes) -> dict[str, Any]:
    weight_map = text.json_object(index, _INDEX).get("weight_map")
    if not isinstance(weight_map, dict):
        raise damaged(f"{_INDEX} lists no shards")
    return weight_map


def _shards(paths: Iterable[Path]) -> list[hdf5.Listing]:
    listings = []
    for path in paths:
        placeholders.check_is_real(path)
        with naming(path):
            listings.append(_listing(path))
    return listings


def _listing(source: Path | hdf5.Opener) -> hdf5.Listing:
    opener = functools.partial(source.open, "rb") if isinstance(source, Path) else source
    with contextlib.closing(hdf5.File(opener)) as file:
        return file.listing()


def _model(config: bytes, metadata: bytes) -> keras_layers.Layer | None:
    version = text.json_object(metadata, _METADATA).get("keras_version", "3")
    return keras_layers.parse(text.json_object(config, _CONFIG), str(version))


def _v3(listings: list[hdf5.Listing], model: keras_layers.Layer | None) -> Contents:
    members: dict[str, list[tuple[str, Stored]]] = {}
    names: dict[str, str] = {}
    for listing in listings:
        # Saved on Windows, a path has backslashes.
        for key, attributes in listing.attributes.items():
            if match := _VARIABLE.fullmatch(key.replace("\\", "/") + "/0"):
                members.setdefault(match[1] or "", [])
                names[match[1] or ""] = str(attributes.get("name", ""))
        for key, item in listing.datasets.items():
            match = _VARIABLE.fullmatch(key.replace("\\", "/"))
            if not match:
                raise FedcountError(f"an HDF5 file, but not of Keras weights: it holds {key}")
            members.setdefault(match[1] or "", []).append((match[2], item))
    if not members:
        raise FedcountError("an HDF5 file with no Keras weights in it")
    stored, groups = [], {}
    for key, items in members.items():
        in_order = [item for _, item in sorted(items, key=lambda pair: (len(pair[0]), pair[0]))]
        groups[key] = v3_roles.Group([item.tensor for item in in_order], names.get(key, ""))
        stored += in_order
    by_tensor = {item.tensor: item for item in stored}
    contents = Contents(stored).with_tensors(
        *v3_roles.with_roles(groups, model, lambda tensor: by_tensor[tensor].fingerprint())
    )
    if model:
        contents.ranks = {item.key: _rank(model, item.tensor.path) for item in contents.stored}
    return contents


def _rank(layer: keras_layers.Layer, path: str) -> tuple[int, ...]:
    """Returns the position of a weight's layer in the config, at each level of nesting."""
    rank = []
    for name in path.split("/")[:-1]:
        if name not in layer.positions:
            break
        rank.append(layer.positions[name])
        layer = layer.children["layers"][rank[-1]]
    return tuple(rank)


def _legacy(listing: hdf5.Listing, root: str) -> Contents:
    top = listing.attributes[""]
    model = None
    if isinstance(config := top.get("model_config"), str):
        model = keras_layers.parse(
            text.json_object(config, "model_config"), str(top.get("keras_version"))
        )
    rest = dict(listing.datasets)
    weights: dict[legacy_roles.Weight, Stored] = {}
    layers = dict.fromkeys([*_names(listing, root, "layer_names"), "top_level_model_weights"])
    for layer in layers:
        group = f"{root}/{layer}".strip("/")
        if group not in listing.attributes and layer != "top_level_model_weights":
            raise damaged(f"the layer {layer} is listed, but isn't there")
        for name in dict.fromkeys(_names(listing, group, "weight_names")):
            key = "/".join(filter(None, f"{group}/{name}".split("/")))
            if key in rest:
                owner = "" if layer == "top_level_model_weights" else layer
                item = rest.pop(key)
                weights[legacy_roles.Weight(owner, name.removesuffix(":0"), item.tensor)] = item
            elif key not in listing.others:
                raise damaged(f"the weight {name} is listed, but isn't there")
    contents = Contents(list(weights.values())).with_tensors(
        *legacy_roles.with_roles(list(weights), model, lambda weight: weights[weight].fingerprint())
    )
    contents.ranks = {item.key: (at,) for at, item in enumerate(contents.stored)}
    for key, item in rest.items():
        if key.removeprefix(f"{root}/").partition("/")[0] in layers:
            raise damaged(f"the weight {key} is there, but its layer doesn't list it")
        role: Role = "optimizer" if key.startswith("optimizer_weights/") else "state"
        path, flag = key.removesuffix(":0"), False if model else None
        tensor = Tensor(path, item.tensor.shape, item.tensor.dtype, role=role, trainable=flag)
        contents.stored.append(item._replace(tensor=tensor))
    return contents


def _names(listing: hdf5.Listing, group: str, key: str) -> list[str]:
    """Returns the list of names in a group's attribute `key`.

    A list too long for one attribute is split over `key0`, `key1` and so on.
    """
    attributes = listing.attributes.get(group, {})
    parts = [key] if key in attributes else [f"{key}{at}" for at in range(len(attributes))]
    values = (attributes.get(part, []) for part in parts)
    return [name for value in values for name in (value if isinstance(value, list) else [value])]

"""Keras's files: legacy `.h5`, `.weights.h5` (sharded too), and `.keras` (unzipped too)."""

import contextlib
import functools
import re
from collections.abc import Iterable
from pathlib import Path

from fedcount._core import disk, limits, text
from fedcount._core.errors import FedcountError, damaged, naming
from fedcount._core.tensor import Role, Tensor
from fedcount._formats import stand_ins
from fedcount._formats.candidate import Candidate
from fedcount._formats.keras import hdf5, keras_layers, legacy_roles, v3_roles
from fedcount._formats.stored import Contents, Stored

_VARIABLE = re.compile(r"(?:(.*)/)?vars/([^/]+)")
_CONFIG, _METADATA = "config.json", "metadata.json"


def read_h5(file: Candidate) -> Contents:
    listing = _listing(file.path)
    for root in ("model_weights", ""):
        if any(key.startswith("layer_names") for key in listing.attributes.get(root, {})):
            return _legacy(listing, root)
    return _v3([listing], None)


def read_archive(file: Candidate) -> Contents | None:
    archive = file.archive
    configs = [name for name in archive.members if name.rpartition("/")[2] == _CONFIG]
    if not configs:
        return None
    # An archive that was zipped again may have everything in a folder.
    folder = min(configs, key=len).removesuffix(_CONFIG)
    names = [
        name
        for name in sorted(archive.members)
        if name.startswith(folder) and name.endswith(".weights.h5")
    ]
    if not names:
        raise FedcountError(
            "a .keras archive with no model.weights.h5; weights saved as npz are pickled"
        )
    has_metadata = folder + _METADATA in archive.members
    model = _model(
        archive.read(folder + _CONFIG), archive.read(folder + _METADATA) if has_metadata else b"{}"
    )
    return _v3([_listing(functools.partial(archive.seekable, name)) for name in names], model)


def read_unzipped(folder: Path) -> Contents:
    config, metadata = (
        disk.read_bytes(folder / name, limits.HEADER_BYTES) for name in (_CONFIG, _METADATA)
    )
    return _v3(_shards(sorted(folder.glob("*.weights.h5"))), _model(config, metadata))


def read_sharded(file: Candidate) -> Contents:
    index, weight_map = file.path, file.document["weight_map"]
    names = (
        name
        for value in weight_map.values()
        for name in (value if isinstance(value, list) else [value])
    )
    return _v3(_shards(dict.fromkeys(disk.inside(index.parent, name) for name in names)), None)


def _shards(paths: Iterable[Path]) -> list[hdf5.Listing]:
    listings = []
    for path in paths:
        stand_ins.check_is_real(path)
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
    return Contents(stored).with_tensors(
        *v3_roles.with_roles(groups, model, lambda tensor: by_tensor[tensor].fingerprint())
    )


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
    for key, item in rest.items():
        if key.removeprefix(f"{root}/").partition("/")[0] in layers:
            raise damaged(f"the weight {key} is there, but its layer doesn't list it")
        role: Role = "optimizer" if key.startswith("optimizer_weights/") else "state"
        shape, dtype = item.tensor.shape, item.tensor.dtype
        tensor = Tensor(
            key.removesuffix(":0"), shape, dtype, role=role, trainable=False if model else None
        )
        contents.stored.append(item._replace(tensor=tensor))
    return contents


def _names(listing: hdf5.Listing, group: str, key: str) -> list[str]:
    """A list too long for one attribute is split over `key0`, `key1` and so on."""
    attributes = listing.attributes.get(group, {})
    parts = [key] if key in attributes else [f"{key}{at}" for at in range(len(attributes))]
    values = (attributes.get(part, []) for part in parts)
    return [name for value in values for name in (value if isinstance(value, list) else [value])]

"""Verifies the files that a folder's `.source.json` lists."""

import hashlib
from pathlib import Path
from typing import Any

from fedcount._core import disk, limits, text
from fedcount._core.errors import FedcountError, naming
from fedcount._formats import presence

NAME = ".source.json"


def verify(folder: Path) -> dict[str, Any] | None:
    """Returns the manifest, or `None` if there is none."""
    path = folder / NAME
    if not presence.is_there(path):
        return None
    with naming(path):
        manifest = text.json_object(disk.read_bytes(path, limits.HEADER_BYTES), "the manifest")
        files: Any = manifest.get("files")
        digests = list(files.values()) if isinstance(files, dict) else []
        if not digests or not all(isinstance(digest, str) for digest in digests):
            raise FedcountError('expected {"files": {"name": "sha256", ...}}, with a file or more')
        paths = {name: disk.inside(folder, name) for name in files}
        faults = [
            f"{name} {'has changed' if file.is_file() else 'is missing'}"
            for name, file in paths.items()
            if not file.is_file() or _sha256(file) != files[name].strip().lower()
        ]
        if faults:
            raise FedcountError("; ".join(faults))
    return manifest


def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()

"""How many nodes `flwr run` would simulate for an app."""

import os
from pathlib import Path
from typing import Any

from fedcount._core import toml_files
from fedcount._core.errors import FedcountError, excerpt, naming
from fedcount._core.provenance import ClientsFrom

_DEFAULT = 2


def of_app(federations: dict[str, Any]) -> tuple[int, ClientsFrom]:
    """Returns the number, and where it came from. It takes the app's [tool.flwr.federations].

    The first `flwr run` moves that table to Flower's own config, as its default SuperLink.
    """
    with naming("pyproject.toml"):
        for name in (federations.get("default"), *federations):
            if nodes := _setting(federations, name):
                return nodes, "app"
    config = Path(os.environ.get("FLWR_HOME") or os.path.expanduser("~/.flwr"), "config.toml")
    with naming(config):
        links = toml_files.table(toml_files.read(config) if config.exists() else {}, "superlink")
        if nodes := _setting(links, links.get("default")):
            return nodes, "flower_config"
    return _DEFAULT, "default"


def _setting(tables: dict[str, Any], name: object) -> int | None:
    nodes = toml_files.table(tables, name, "options").get("num-supernodes")
    if nodes is not None and (type(nodes) is not int or nodes < 1):
        raise FedcountError(f"num-supernodes must be 1 or more, not {excerpt(nodes)}")
    return nodes

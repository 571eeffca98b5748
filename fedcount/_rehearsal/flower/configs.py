"""Reads the run config and the node config, with Flower's own parser."""

import json
import re
from pathlib import Path
from typing import Any

from fedcount._core import toml_files
from fedcount._core.errors import FedcountError, excerpt, naming, suggestion
from fedcount._rehearsal.flower import releases
from fedcount._rehearsal.request import Config

_SETTING = re.compile(r"""[^\s=]+=('[^']*'|"[^"]*"|\S+)""")


def located(config: Config, folder: str) -> Config:
    """Returns the config with the path of its file, if it names one, found from the folder."""
    file = _file_of(config)
    return (str(Path(folder, Path(file).expanduser())),) if file else config


def parsed(config: Config, option: str) -> dict[str, Any]:
    """Returns the settings of a mapping, of texts such as "lr=0.1", or of one .toml file."""
    if file := _file_of(config):
        with naming(option), naming(file):
            document = _as_flower_reads(Path(file))
            try:
                return dict(releases.find("flatten_dict")(document))
            except ValueError as error:
                raise FedcountError(str(error)) from None
    try:
        if isinstance(config, dict):
            return dict(releases.find("flatten_dict")(config))
        for text in config:
            # Flower would pass over what is left in silence.
            if _SETTING.sub("", text).strip():
                raise ValueError(text)
        return dict(releases.find("parse_config_args")(config))
    except Exception:
        shown = config if isinstance(config, dict) else " ".join(config)
        raise FedcountError(
            f"{option}: can't read {excerpt(shown)}; write it as for Flower, with numbers, booleans"
            " and quoted strings, as in 'lr=0.1 model=\"small\"', or name one .toml file"
        ) from None


def run_config(app: Path, overrides: dict[str, Any]) -> dict[str, Any]:
    """Returns the app's config with the overrides, each of which it must have a key for."""
    with naming("pyproject.toml"):
        _as_flower_reads(app / "pyproject.toml")
    fused = releases.find("get_fused_config_from_dir")
    try:
        defaults = fused(app, {})
    except ValueError as error:
        raise FedcountError(" ".join(str(error).split())) from None
    for key in overrides:
        if key not in defaults:
            raise FedcountError(
                f"--run-config: the app's [tool.flwr.app.config] has no {excerpt(key)}"
                + suggestion(key, defaults)
            )
    return dict(fused(app, overrides))


def check_settings(settings: dict[str, Any], config: dict[str, Any]) -> None:
    """In the parent: refuses a sweep's setting that the app's config can't take."""
    keys, tables = [], [("", config)]
    for prefix, table in tables:
        for name, value in table.items():
            if isinstance(value, dict):
                tables.append((f"{prefix}{name}.", value))
            else:
                keys.append(prefix + name)
    for key, value in settings.items():
        if key not in keys:
            raise FedcountError(
                f"the app's [tool.flwr.app.config] has no {excerpt(key)}{suggestion(key, keys)}"
            )
        if not isinstance(value, int | float | str):
            raise FedcountError(
                f"a run config holds numbers, booleans and text, so {key} can't be"
                f" {excerpt(value)}; put it in quotes to make it text"
            )


def _file_of(config: Config) -> str | None:
    if not isinstance(config, dict) and len(config) == 1 and config[0].endswith(".toml"):
        return config[0]
    return None


def _as_flower_reads(path: Path) -> dict[str, Any]:
    """Reads a TOML file, and refuses an encoding that `flwr run` would fail on."""
    document = toml_files.read(path)
    encoding = json.detect_encoding(path.read_bytes())
    if encoding != "utf-8":
        cause = (
            "starts with a byte-order mark" if encoding == "utf-8-sig" else f"is {encoding.upper()}"
        )
        raise FedcountError(
            f"the file {cause}, which Flower can't read; save it as UTF-8 with no byte-order mark"
        )
    return document

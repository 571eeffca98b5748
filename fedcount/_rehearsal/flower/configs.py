"""Reads the run config and the node config, with Flower's own parser."""

import re
from pathlib import Path
from typing import Any

from fedcount._core.errors import FedcountError, excerpt, suggestion
from fedcount._rehearsal.flower import releases
from fedcount._rehearsal.request import Config

_SETTING = re.compile(r"""[^\s=]+=('[^']*'|"[^"]*"|\S+)""")


def parsed(config: Config, option: str) -> dict[str, Any]:
    try:
        if isinstance(config, dict):
            return dict(releases.find("flatten_dict")(config))
        for text in config:
            # Flower would pass over what is left in silence.
            if _SETTING.sub("", text).strip() and not text.endswith(".toml"):
                raise ValueError(text)
        return dict(releases.find("parse_config_args")(config))
    except OSError as error:
        raise FedcountError(f"{option}: {error.filename}: {error.strerror}") from None
    except Exception:
        shown = config if isinstance(config, dict) else " ".join(config)
        raise FedcountError(
            f"{option}: can't read {excerpt(shown)}; write it as for Flower, with numbers, booleans"
            " and quoted strings, as in 'lr=0.1 model=\"small\"', or name one .toml file"
        ) from None


def run_config(app: Path, overrides: dict[str, Any]) -> dict[str, Any]:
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

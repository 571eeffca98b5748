"""Finds the configs among which a script under Hydra has to be told to choose."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from fedcount._rehearsal import sources
from fedcount._rehearsal.sources import Source

_LACKS_GROUP = re.compile(r"You must specify '([\w/@.]+)'.*Available options: (.*)")
_LACKS_VALUE = re.compile(r"Missing mandatory value: ([\w.]+)")


def completions(script: Source, given: Sequence[str], error: str) -> list[list[str]]:
    """Returns each set of further arguments that may get the script past an error."""
    if group := _LACKS_GROUP.search(error):
        return [[f"{group[1]}={option}"] for option in group[2].split()]
    if value := _LACKS_VALUE.search(error):
        return [[f"{value[1]}=2"]]
    return list(config_choices(script, given))


def config_choices(script: Source, given: Sequence[str]) -> Iterator[list[str]]:
    """Yields a --config-name for each config, if the script has no default that exists."""
    if any(word.startswith(("--config-name", "-cn")) for word in given):
        return
    for call in script.calls("main") if script.mentions("hydra") else ():
        keywords = dict(zip(("config_path", "config_name"), call.args, strict=False))
        keywords |= {str(keyword.arg): keyword.value for keyword in call.keywords}
        if isinstance(path := sources.literal(keywords.get("config_path")), str):
            names = [file.stem for file in sorted((script.path.parent / path).glob("*.y*ml"))]
            default = sources.literal(keywords.get("config_name"))
            is_computed = default is None and not _is_none(keywords.get("config_name"))
            if not is_computed and not _is_among(default, script.path.parent / path):
                yield from (["--config-name", name] for name in names)


def _is_none(node: object) -> bool:
    return node is None or getattr(node, "value", 0) is None


def _is_among(name: object, folder: Path) -> bool:
    return bool(name) and any((folder / f"{name}{end}").is_file() for end in ("", ".yaml", ".yml"))

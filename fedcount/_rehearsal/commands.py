"""A `fedcount rehearse` command, as a user would type it."""

import dataclasses
import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from fedcount._rehearsal.request import Config

_OPTION = re.compile(r"--?[A-Za-z][\w-]*")
# A file and a line as a message gives them, with that line's code.
_PLACE = r"(?<!\S)\S+\.(?:py|ipynb:cell \d+):\d+(?: \(`.*?`\))?"
_WORD = re.compile(r"[a-z]{1,5}")
_NUMBER = re.compile(r"[-+]?[0-9]{0,7}(\.[0-9]*)?(e[-+]?[0-9]+)?")


@dataclasses.dataclass(frozen=True)
class Command:
    """The options as they were given, or as a message proposes them.

    Attributes:
      folder: The working folder, as an absolute path.
      before: The commands that have to run first, such as one that installs packages.
      import_folder: What goes on PYTHONPATH, from `folder`.
      others: The words of the options that have no bearing on how the program runs.
    """

    target: str
    folder: Path
    nodes: int | None = None
    client: tuple[str, ...] = ()
    run: int = 1
    python: str | None = None
    run_config: Config = ()
    node_config: Config = ()
    stop_after: int | None = None
    rounds: int | None = None
    data: bool = True
    loaders: tuple[str, ...] = ()
    stubs: tuple[str, ...] = ()
    in_place: bool = False
    timeout: float | None = None
    args: tuple[str, ...] = ()
    before: tuple[str, ...] = ()
    import_folder: str | None = None
    others: tuple[str, ...] = ()

    def but(self, **changes: Any) -> "Command":
        return dataclasses.replace(self, **changes)

    def without_data(self, *loaders: str) -> "Command":
        return self.but(data=False, in_place=False, loaders=(*self.loaders, *loaders))

    def for_another(self, target: str, folder: Path) -> "Command":
        """Returns the command for another program, with the options that suit any."""
        python = self.python
        if python and folder != self.folder and (self.folder / python).exists():
            python = os.path.relpath(self.folder / python, folder)
        of_this_program = {"nodes": None, "client": (), "run": 1, "args": (), "loaders": ()}
        configs = {"run_config": (), "node_config": ()}
        return self.but(target=target, folder=folder, python=python, **of_this_program, **configs)

    def merged_into(self, found: "Command") -> "Command":
        """Returns a command that was found, with what was given where it is for the same script."""
        if (found.folder / found.target).resolve() != (self.folder / self.target).resolve():
            return found
        nodes = (self.nodes or found.nodes) if found.client else self.nodes
        return found.but(args=self.args or found.args, nodes=nodes, loaders=self.loaders)

    def blanked(self, text: str, *, is_prose: bool = False) -> str:
        """Returns a text with each value that the program was given replaced, as by `<--key>`.

        A short number stays: it is no secret, and would be found in lines and sizes too. So does
        a short word in a text that `is_prose` of fedcount's own, and a place in the program's code.
        """
        names = {
            value: name
            for name, value in self._values()
            if any(map(str.isalnum, value)) and not _NUMBER.fullmatch(value.replace("{i}", "0"))
            if not (is_prose and _WORD.fullmatch(value))
        }
        if not names:
            return text
        values = sorted(names, key=len, reverse=True)
        groups = (f"({re.escape(one).replace(re.escape('{i}'), '[0-9]+')})" for one in values)
        pattern = rf"(?<![^\W_])(?:{'|'.join(groups)})(?![^\W_])"

        def name_of(found: re.Match[str]) -> str:
            return f"<{names[values[found.lastindex - 1]]}>" if found.lastindex else found[0]

        return re.sub(f"{_PLACE}|{pattern}", name_of, text)

    def __str__(self) -> str:
        command = shlex.join(["fedcount", "rehearse", *self._words()])
        if self.import_folder:
            paths = filter(None, [self.import_folder, os.environ.get("PYTHONPATH")])
            command = f"PYTHONPATH={shlex.quote(os.pathsep.join(paths))} {command}"
        way = os.path.relpath(self.folder)
        steps = [] if way == "." else [f"cd {shlex.quote(way)}"]
        return " && ".join([*steps, *self.before, command])

    def _words(self) -> Iterator[str]:
        options: dict[str, Any] = {
            "--client": self.client,
            "--nodes": self.nodes,
            "--run": self.run if self.run != 1 else None,
            "--python": self.python,
            "--run-config": as_texts(self.run_config),
            "--node-config": as_texts(self.node_config),
            "--stop-after": self.stop_after,
            "--rounds": self.rounds,
            "--no-data": not self.data,
            "--loader": self.loaders,
            "--stub": self.stubs,
            "--in-place": self.in_place,
            "--timeout": self.timeout and f"{self.timeout:g}",
        }
        yield self.target
        for option, given in options.items():
            for value in given if isinstance(given, tuple) else filter(None, [given]):
                yield from [option] if value is True else [option, str(value)]
        yield from self.others
        yield from ["--", *self.args] if self.args else []

    def _values(self) -> Iterator[tuple[str, str]]:
        """Yields each value among the program's arguments and settings, after what it is for."""
        configs = (*as_texts(self.run_config), *as_texts(self.node_config))
        for words in (
            self.args,
            *(_split(text)[1:] for text in self.client),
            *map(_split, configs),
        ):
            for before, word in zip(["", *words], words, strict=False):
                name, equals, value = word.partition("=")
                if not word.startswith("-"):
                    yield before if _OPTION.fullmatch(before) else "argument", word
                if equals:
                    yield name if name.startswith("-") else "argument", value


def as_texts(config: Config) -> tuple[str, ...]:
    """Returns the texts of --run-config for a config that may be a mapping."""
    if not isinstance(config, Mapping):
        return tuple(config)
    entries, texts = list(config.items()), []
    for key, value in entries:
        if isinstance(value, Mapping):
            entries += [(f"{key}.{name}", inner) for name, inner in value.items()]
        else:
            texts.append(f"{key}={json.dumps(value)}")
    return tuple(texts)


def _split(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return text.split()

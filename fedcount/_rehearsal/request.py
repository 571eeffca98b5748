"""What the parent asks of one child. It travels as a line of JSON."""

import dataclasses
from collections.abc import Sequence
from typing import Any

# A mapping, or the texts that Flower's own command takes.
Config = dict[str, Any] | Sequence[str]


@dataclasses.dataclass(frozen=True)
class Request:
    """One run of a program.

    Attributes:
      folder: The working folder, from which `target` is found.
      kind: The row in `programs.KINDS`, which `programs.prepared` fills in.
      details: What that kind's `prepare` tells its `run`.
      without_data: The setting for `_no_data`, or None to run with data.
      other_folders: The program's own folders that may lie outside `folder`, as a script's does.
    """

    target: str
    folder: str
    kind: str = ""
    details: dict[str, Any] = dataclasses.field(default_factory=dict)
    nodes: int | None = None
    stop_after: int | None = None
    run_config: Config = ()
    node_config: Config = ()
    without_data: dict[str, Any] | None = None
    other_folders: Sequence[str] = ()

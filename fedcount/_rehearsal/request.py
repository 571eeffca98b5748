"""What the parent asks of one child. It travels as one line of text."""

import base64
import dataclasses
import pickle
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fedcount._core.provenance import ClientsFrom

if TYPE_CHECKING:  # A rehearsal with data loads none of that package.
    from fedcount._no_data import Setting

# A mapping, or texts such as "lr=0.1".
Config = dict[str, Any] | Sequence[str]


@dataclasses.dataclass(frozen=True)
class Request:
    """One run of a program.

    Attributes:
      folder: The working folder, from which `target` is found.
      kind: The noun of its kind of program, which `programs.prepared` fills in.
      framework: Its row in `programs.FRAMEWORKS`, likewise.
      clients_from: Where the number of clients comes from.
      clients: The command line of each client that is a process of its own.
      without_data: The setting for `_no_data`, or None to run with data.
      in_place: Whether the program runs in its real folders, with its trackers live.
      other_folders: The program's own folders that may lie outside `folder`, as a script's does.
      cells: A notebook's code cells as Python, by their places among all cells, from 1.
      run: Which of a script's runs counts, from 1.
      python: The interpreter, if it isn't this one.
      settings: What a sweep sets in an app's run config.
      ends_with_its_run: Whether the program gets no time to go on once its run has finished.
    """

    target: str
    folder: str
    kind: str = ""
    framework: str = ""
    clients_from: ClientsFrom = "program"
    nodes: int | None = None
    stop_after: int | None = None
    run_config: Config = ()
    node_config: Config = ()
    without_data: "Setting | None" = None
    in_place: bool = False
    other_folders: Sequence[str] = ()
    args: Sequence[str] = ()
    clients: Sequence[str] = ()
    cells: dict[int, str] = dataclasses.field(default_factory=dict)
    run: int = 1
    python: str | None = None
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    ends_with_its_run: bool = False

    def encoded(self) -> str:
        """Returns the request as one line, which a child in any supported Python can decode."""
        return base64.b64encode(pickle.dumps(self, protocol=5)).decode()

    @staticmethod
    def decoded(line: str) -> "Request":
        """Undoes `encoded`. The line must be the parent's own, as it is a pickle."""
        request: Request = pickle.loads(base64.b64decode(line))
        return request

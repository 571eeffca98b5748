"""What a program has around it in the child."""

import contextlib
import dataclasses
import importlib
import operator
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from fedcount._core.app_files import AppFiles
from fedcount._rehearsal.channel import Channel
from fedcount._rehearsal.request import Request
from fedcount._runs.prediction_events import Verdict


@dataclasses.dataclass
class Session:
    """One run of a program, as the child sees it. Only a run without data has hooks.

    Attributes:
      helper: The command that runs `processes.py` on this child, with the parent's Python.
      hooks_module: The name of the framework's module of hooks, which `enter` loads.
      hooks: Stands in for the data, and sees each message on its way. With data it is None.
    """

    request: Request
    files: AppFiles
    channel: Channel
    helper: Sequence[str]
    hooks_module: str = ""
    hooks: Any = None

    def enter(self, import_folder: Path) -> None:
        """Sets up the folder, seeds and hooks. Call it last before the program's first line."""
        from fedcount._rehearsal import seeds

        os.chdir(self.request.folder)
        sys.path.insert(0, str(import_folder))
        seeds.seed_from_now_on()
        if self.request.without_data is not None:
            self.hooks = importlib.import_module(self.hooks_module)
            self.hooks.install(self.request.without_data, self.files, self.channel.emit)
            self.channel.on_error = self.hooks.failed

    def is_past_the_last(self, round_number: int) -> bool:
        return self.request.stop_after is not None and round_number > self.request.stop_after

    def uncounted(self) -> "Session":
        """Returns the session of a run that takes its whole course, and reports no message."""
        request = dataclasses.replace(self.request, stop_after=None, nodes=None)
        return dataclasses.replace(self, request=request, channel=self.channel.for_failures_only())

    def run_source(
        self, source: str | bytes, file: str, namespace: dict[str, Any], flags: int = 0
    ) -> Any:
        """Runs the program's own code, through the hooks. `flags` are those of `compile`.

        Returns a coroutine where the flags allow a top-level `await` and the code has one.
        """
        if self.hooks:
            return self.hooks.run_source(source, file, namespace, flags=flags)
        return eval(compile(source, file, "exec", flags=flags, dont_inherit=True), namespace)

    def count(self, value: Any, noun: str) -> int:
        """Returns a number or a length that shapes the run. The hooks see if the data chose it."""
        if self.hooks:
            return int(self.hooks.count(value, noun))
        return len(value) if hasattr(value, "__len__") else operator.index(value)

    def sending(self, sent: Any, to: Any = None) -> tuple[Any, Any]:
        """Returns what is to be counted and delivered, and the hooks' marks on it."""
        outgoing, marks = self.hooks.sending(sent, to) if self.hooks else (sent, None)
        return outgoing, marks

    def receiving(self, received: Any, marks: Any) -> None:
        """Puts the marks that `sending` returned back on the receiver's copy."""
        if self.hooks:
            self.hooks.receiving(received, marks)

    def turn(self, client: int) -> contextlib.AbstractContextManager[None]:
        """Tells the hooks that a client is at work."""
        return self.hooks.turn(client) if self.hooks else contextlib.nullcontext()


def verdict_of(marks: Any) -> Verdict:
    """Returns what is unknown about a message, given the marks that `sending` returned for it."""
    return Verdict() if marks is None else cast(Verdict, marks.verdict)

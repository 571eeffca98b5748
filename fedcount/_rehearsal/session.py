"""What a program has around it in the child."""

import dataclasses
import importlib
import os
import sys
from pathlib import Path
from typing import Any

from fedcount._core.app_files import AppFiles
from fedcount._rehearsal.channel import Channel
from fedcount._rehearsal.request import Request


@dataclasses.dataclass
class Session:
    """`hooks` stands in for the data and sees each message on its way. With data it is None."""

    request: Request
    files: AppFiles
    channel: Channel
    hooks: Any = None

    def enter(self, import_folder: Path) -> None:
        """Does the last that is needed before the program's first line, once Flower is loaded."""
        from fedcount._rehearsal import seeds

        os.chdir(self.request.folder)
        sys.path.insert(0, str(import_folder))
        seeds.seed()
        if self.request.without_data is not None:
            self.hooks = importlib.import_module("fedcount._rehearsal.flower.without_data")
            self.hooks.install(self.request.without_data, self.files, self.channel.emit)

    def is_past_the_last(self, round_number: int) -> bool:
        return self.request.stop_after is not None and round_number > self.request.stop_after

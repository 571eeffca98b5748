"""The kinds of program that can be rehearsed. Each is a module, and a row in `KINDS`."""

import dataclasses
from typing import Protocol

from fedcount._rehearsal.flower import apps
from fedcount._rehearsal.request import Request
from fedcount._rehearsal.session import Session


class Kind(Protocol):
    """What such a module has. Importing it loads only the standard library and fedcount."""

    def claims(self, request: Request) -> bool:
        """In the parent: whether the target is of this kind. It runs none of the program."""

    def prepare(self, request: Request) -> Request:
        """In the parent: checks the options, and returns the request that the child needs."""

    def run(self, session: Session) -> None:
        """In the child: runs the program, and reports each message to `session.channel`."""


# The first that claims a target has it.
KINDS: dict[str, Kind] = {"app": apps}


def prepared(request: Request) -> Request:
    name = next(name for name, kind in KINDS.items() if kind.claims(request))
    return KINDS[name].prepare(dataclasses.replace(request, kind=name))

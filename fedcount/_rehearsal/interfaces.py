"""What a rehearsal needs to know of a framework, and of a kind of program.

A module that defines one imports only the standard library, NumPy and fedcount.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from fedcount._rehearsal.commands import Command
from fedcount._rehearsal.request import Request
from fedcount._rehearsal.session import Session
from fedcount._rehearsal.sources import Source
from fedcount._runs.events import Failed


class Advice(NamedTuple):
    """What to do about a failure. The text holds none of the program's arguments."""

    text: str = ""
    commands: Sequence[Command] = ()


@dataclasses.dataclass(frozen=True)
class Kind:
    """A form in which a program is given, such as a script or an app's folder.

    Attributes:
      noun: What a message calls such a program.
      description: What a target of this kind is, for the message about one that is of no kind.
      claims: In the parent, says whether the target is of this kind. It runs none of the program.
      prepare: In the parent, checks the options and returns the request that the child needs.
      run: In the child, runs the program and reports each message to `session.channel`.
      server: What a message calls the program's server.
      cannot_start: What a message says of an error that comes before the run.
      has_config: Whether the program is set up by --run-config and --nodes, and not by arguments.
      why_not: Says why a path that exists is not of this kind, where that is worth saying.
      imports: The framework's modules that every run of this kind needs, for a fork server.
    """

    noun: str
    description: str
    claims: Callable[[Request], bool]
    prepare: Callable[[Request], Request]
    run: Callable[[Session, "Framework"], None]
    server: str = "the server"
    cannot_start: str = "failed"
    has_config: bool = False
    why_not: Callable[[Path], str] = lambda path: ""
    imports: tuple[str, ...] = ()


class Situation(NamedTuple):
    """A program that failed, with all that advice may rest on.

    Attributes:
      command: The options as they were given.
      nodes: How many clients the rehearsal had.
    """

    failure: Failed
    request: Request
    command: Command
    kind: Kind
    framework: "Framework"
    nodes: int


@dataclasses.dataclass(frozen=True)
class Framework:
    """A library through which a program's messages pass.

    Attributes:
      start: How a script starts a run, as in "calling start_server".
      calls: The names of the functions and methods with which it starts one or sends a message.
      starts_a_run: Says from its text whether a module starts one.
      prepare_script: In the parent, checks the options for a script or a notebook.
      run_script: In the child, calls the script's main code with the library's transport replaced.
      hooks: The module that follows the messages in a rehearsal without data.
      commands_for: Returns a command for each program among some files. It takes the one given.
      advice: Says what to do about a failure that is particular to this framework, if it is one.
      forbid: In the child of another framework's program, keeps this one from really starting.
      kinds: The framework's own kinds of program. Scripts and notebooks serve every framework.
      packages: What is imported before the program's first line, and is never the program's own.
      settings: The variables of the environment with which they are imported.
    """

    start: str
    calls: frozenset[str]
    starts_a_run: Callable[[Source], bool]
    prepare_script: Callable[[Request], Request]
    run_script: Callable[[Session, Callable[[], None]], None]
    hooks: str
    commands_for: Callable[[Sequence[Path], Command], list[Command]]
    advice: Callable[[Situation], Advice | None] = lambda situation: None
    forbid: Callable[[Session], None] = lambda session: None
    kinds: tuple[Kind, ...] = ()
    packages: tuple[str, ...] = ()
    settings: Mapping[str, str] = dataclasses.field(default_factory=dict)

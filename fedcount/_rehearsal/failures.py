"""Words a program's failure: what went wrong, where, and what to do.

An error's message and notes are for the terminal. Its next command holds the program's arguments,
which may be keys, so a report stores only what `storable` returns.
"""

import contextlib
import re
from collections.abc import Iterator

from fedcount._core.errors import FedcountError
from fedcount._rehearsal.commands import Command
from fedcount._rehearsal.interfaces import Advice, Situation

_OUTPUT_LINES = 12
_LINE_CHARACTERS = 300
_MOST_COMMANDS = 4
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


class TimedOutError(FedcountError):
    """The program was still running when its time was up, in `round`."""

    round: int = 0
    output: str = ""


def error(
    cause: str,
    advice: Advice,
    *,
    storable_cause: str | None = None,
    output: str = "",
    kind: type[FedcountError] = FedcountError,
) -> FedcountError:
    """Returns the error. Its notes, which a traceback and the command show, end with `output`."""
    made = kind("; ".join(filter(None, [cause, in_words(advice)])))
    vars(made)["storable"] = "; ".join(filter(None, [storable_cause or cause, advice.text]))
    # Of a progress bar, which rewrites its line, the last state is kept.
    lines = [line.rstrip().rpartition("\r")[2] for line in _COLOUR.sub("", output).split("\n")]
    last = [f"  {line[:_LINE_CHARACTERS].expandtabs(2)}" for line in lines if line][-_OUTPUT_LINES:]
    if last:
        vars(made)["__notes__"] = ["The end of the program's output:", *last]
    return made


def storable(error: FedcountError) -> str:
    """Returns the cause of a failed rehearsal for a stored report, with none of its arguments."""
    return str(getattr(error, "storable", error))


@contextlib.contextmanager
def blanking_what_is_stored(command: Command) -> Iterator[None]:
    """Gives each error inside a `storable` form, as any message may quote an argument."""
    try:
        yield
    except FedcountError as raised:
        vars(raised).setdefault("storable", command.blanked(str(raised), is_prose=True))
        raise


def in_words(advice: Advice) -> str:
    commands = list(dict.fromkeys(f"`{command}`" for command in advice.commands))
    shown = "try " + " or ".join(commands[:_MOST_COMMANDS]) if commands else ""
    if len(commands) > _MOST_COMMANDS:
        shown += f", or one of {len(commands) - _MOST_COMMANDS:,} more"
    return "; ".join(filter(None, [advice.text, shown]))


def error_of(situation: Situation, advice: Advice) -> FedcountError:
    failure, clients = situation.failure, situation.request.clients
    client = named_client = f"client {failure.client}"
    if failure.client is not None and failure.client < len(clients):
        named_client += f" (`{clients[failure.client]}`)"
    blanked = situation._replace(
        failure=failure._replace(error=situation.command.blanked(failure.error))
    )
    return error(
        _cause(situation, named_client),
        advice,
        storable_cause=_cause(blanked, client),
        output="" if failure.kind == "nodes" else failure.output,
    )


def timed_out(seconds: float, number: int, output: str) -> FedcountError:
    """Returns the error of one child. Its caller knows of the others, and words it anew."""
    made = TimedOutError(f"the program was still running after {seconds:g} s")
    made.round, made.output = number, output
    return made


def _cause(situation: Situation, client: str) -> str:
    failure, kind = situation.failure, situation.kind
    place = f" at {failure.where}" if failure.where else ""
    code = f" (`{failure.code[:_LINE_CHARACTERS]}`)" if failure.code else ""
    when = f" in round {failure.round:,}" if failure.round else ""
    raised = f"{place}{code}: {failure.error}"
    match failure.kind:
        case "unstarted":
            return failure.error
        case "nodes":
            has = f"the rehearsal has {situation.nodes:,}"
            return f"{kind.server} waits for {failure.error}{place}, and {has}"
        case "crash":
            return f"the {kind.noun}'s process ended with {failure.error}{when}"
        case "unconnected":
            subject = "the script's own clients" if failure.client is None else client
            return f"{subject} {failure.error} without connecting"
        case "client":
            return f"{client} failed{when}{raised}"
        case "server":
            return f"{kind.server} failed{when}{raised}"
    return f"the {kind.noun} {kind.cannot_start}{when}{raised}"

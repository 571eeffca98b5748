"""Words an app's failure: what went wrong, where, and what to do."""

import re
from collections.abc import Sequence
from pathlib import Path

from fedcount._core import units
from fedcount._core.errors import FedcountError
from fedcount._rehearsal.flower import suggestions
from fedcount._rehearsal.request import Request
from fedcount._runs.events import Failed, Noted

_OUTPUT_LINES = 12
_LINE_CHARACTERS = 300
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
# What `random` and NumPy say of too large a sample, and what an app's own check would.
_TOO_FEW = re.compile(
    r"than population|(enough|least|need|require|few).*(node|client)s", re.IGNORECASE
)
_WRONG_CALL = re.compile(r"TypeError: .*(unexpected keyword|positional) argument")
_LACKS_DATA = re.compile(r"FileNotFoundError|URLError|ConnectionError|.*Dataset not found")
_OTHER_RELEASE = (
    "install the release of Flower that the app was written for, or name an environment that has"
    " it with --python"
)
_DATA_LIBRARIES = ("flwr_datasets", "datasets", "torchvision", "tensorflow_datasets", "wandb")


class TimedOutError(FedcountError):
    """The program was still running when its time was up."""


def error_of(failure: Failed, request: Request, nodes: int, has_data: bool) -> FedcountError:
    is_app = request.kind == "app"
    server, program = ("the ServerApp", "app") if is_app else ("the server", request.kind)
    place = f" at {failure.where}" if failure.where else ""
    code = f" (`{failure.code[:_LINE_CHARACTERS]}`)" if failure.code else ""
    when = f" in round {failure.round:,}" if failure.round else ""
    client = f"client {failure.client}"
    if failure.client is not None and failure.client < len(request.clients):
        client += f" (`{request.clients[failure.client]}`)"
    if failure.kind == "nodes":
        return FedcountError(
            f"{server} waits for {failure.error}{place}, and the rehearsal has {nodes:,};"
            f" give it more {more_nodes(request)}"
        )
    if failure.kind == "crash":
        hint = "; it may have run out of memory" if failure.error == "SIGKILL" else ""
        message = f"the {program}'s process ended with {failure.error}{when}{hint}"
    elif failure.kind == "unconnected" and failure.client is None:
        message = (
            f"the script's own clients {failure.error} without connecting; if another command"
            " starts them, name that with --client"
        )
    elif failure.kind == "unconnected":
        message = (
            f"{client} {failure.error} without connecting, which it does by calling start_client"
            " or start_numpy_client; check its arguments, and that it waits for no open port"
        )
    else:
        subject = {
            "client": f"{client} failed{when}",
            "server": f"{server} failed{when}",
            "import": "the app can't be imported" if is_app else f"the {program} failed",
        }[failure.kind]
        advice = _advice(failure, request, nodes, has_data)
        message = f"{subject}{place}{code}: {failure.error}{advice}"
    return _with_output(message, failure.output)


def more_nodes(request: Request) -> str:
    """Says how this program gets more clients."""
    if request.kind == "app" or len(request.clients) in (1, request.nodes):
        return "with --nodes"
    return "with a further --client" if request.clients else "with its own arguments or settings"


def storable(error: FedcountError) -> str:
    """Returns the cause of a failed rehearsal for a stored report, with none of its arguments."""
    return str(getattr(error, "storable", error))


def timed_out(
    seconds: float, number: int, output: str, notes: Sequence[Noted] = ()
) -> FedcountError:
    when = f"in round {number:,}" if number else "before its first round"
    return _with_output(
        f"the program was still running after {units.duration(seconds)}, {when}; raise --timeout,"
        " or shorten the rehearsal with --stop-after or --no-data",
        output,
        TimedOutError,
    )


def _advice(failure: Failed, request: Request, nodes: int, has_data: bool) -> str:
    missing = (failure.missing_module or "").partition(".")[0]
    if missing == "flwr":
        return f"; {_OTHER_RELEASE}"
    if missing and Path(request.folder, missing).is_dir() and request.kind == "script":
        return f"; it is a module{suggestions.for_script(request, of_itself=True)}"
    if missing:
        advice = "; install the app's dependencies, or name its own environment with --python"
        if has_data and missing in _DATA_LIBRARIES:
            return f"{advice}, or rehearse with --no-data"
        return (
            f"{advice}, or stand in for it with {'--no-data ' if has_data else ''}--stub {missing}"
        )
    if failure.error.startswith("KeyError") and "node_config" in (failure.code or ""):
        return "; give the nodes that key with --node-config" if request.kind == "app" else ""
    if failure.kind == "server" and _TOO_FEW.search(failure.error):
        has = f"; the rehearsal has {units.plural(nodes, 'node')}"
        return f"{has}, so it may need more, {more_nodes(request)}"
    if failure.error == "SystemExit: 2":  # As argparse ends.
        return "; give it its arguments " + (
            "in --client" if failure.kind == "client" else "after --"
        )
    if "attempted relative import" in failure.error:
        return f"; it is a module{suggestions.for_script(request, of_itself=True)}"
    if _WRONG_CALL.match(failure.error):
        return f"; if that call is to or from Flower, {_OTHER_RELEASE}"
    if has_data and _LACKS_DATA.match(failure.error):
        return "; if that is its data, rehearse with --no-data"
    return ""


def _with_output(
    message: str, output: str, kind: type[FedcountError] = FedcountError
) -> FedcountError:
    """A traceback shows an exception's notes, and so does the command."""
    # Of a progress bar, which rewrites its line, the last state is kept.
    lines = [line.rstrip().rpartition("\r")[2] for line in _COLOUR.sub("", output).split("\n")]
    last = [f"  {line[:_LINE_CHARACTERS].expandtabs(2)}" for line in lines if line][-_OUTPUT_LINES:]
    error = kind(message)
    if last:
        vars(error)["__notes__"] = ["The end of the program's output:", *last]
    return error

"""Words an app's failure: what went wrong, where, and what to do."""

import re

from fedcount._core import units
from fedcount._core.errors import FedcountError
from fedcount._runs.events import Failed

_OUTPUT_LINES = 12
_LINE_CHARACTERS = 300
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
# What `random` and NumPy say of too large a sample, and what an app's own check would.
_TOO_FEW = re.compile(
    r"than population|(enough|least|need|require|few).*(node|client)s", re.IGNORECASE
)
_DATA_LIBRARIES = ("flwr_datasets", "datasets", "torchvision", "tensorflow_datasets", "wandb")


def error_of(failure: Failed, nodes: int, has_data: bool) -> FedcountError:
    place = f" at {failure.where}" if failure.where else ""
    code = f" (`{failure.code[:_LINE_CHARACTERS]}`)" if failure.code else ""
    when = f" in round {failure.round:,}" if failure.round else ""
    if failure.kind == "nodes":
        return _with_output(
            f"the ServerApp waits for {failure.error}{place}, and the rehearsal has {nodes:,};"
            " give it more with --nodes",
            "",
        )
    if failure.kind == "crash":
        hint = "; it may have run out of memory" if failure.error == "SIGKILL" else ""
        message = f"the app's process ended with {failure.error}{when}{hint}"
        return _with_output(message, failure.output)
    subject = {
        "client": f"client {failure.client} failed{when}",
        "server": f"the ServerApp failed{when}",
        "import": "the app can't be imported",
    }[failure.kind]
    message = f"{subject}{place}{code}: {failure.error}{_advice(failure, nodes, has_data)}"
    return _with_output(message, failure.output)


def timed_out(seconds: float, number: int, output: str) -> FedcountError:
    when = f"in round {number:,}" if number else "before its first round"
    return _with_output(
        f"the app was still running after {units.duration(seconds)}, {when}; raise --timeout, or"
        " shorten the rehearsal with --stop-after or --no-data",
        output,
    )


def _advice(failure: Failed, nodes: int, has_data: bool) -> str:
    if (failure.missing_module or "").startswith("flwr."):
        return "; install the release of Flower that the app was written for"
    if failure.missing_module:
        advice = "; install the app's dependencies where fedcount is installed"
        if has_data and failure.missing_module.partition(".")[0] in _DATA_LIBRARIES:
            return f"{advice}, or rehearse with --no-data"
        return advice
    if failure.error.startswith("KeyError") and "node_config" in (failure.code or ""):
        return "; give the nodes that key with --node-config"
    if failure.kind == "server" and _TOO_FEW.search(failure.error):
        return f"; the rehearsal has {units.plural(nodes, 'node')}, so it may need more --nodes"
    return ""


def _with_output(message: str, output: str) -> FedcountError:
    """A traceback shows an exception's notes, and so does the command."""
    # Of a progress bar, which rewrites its line, the last state is kept.
    lines = [line.rstrip().rpartition("\r")[2] for line in _COLOUR.sub("", output).split("\n")]
    last = [f"  {line[:_LINE_CHARACTERS].expandtabs(2)}" for line in lines if line][-_OUTPUT_LINES:]
    error = FedcountError(message)
    if last:
        vars(error)["__notes__"] = ["The end of the app's output:", *last]
    return error

"""All that differs between Flower's releases, and all that is not its public API."""

import contextlib
import copy
import functools
import importlib
import inspect
import re
import sys
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from types import FrameType, SimpleNamespace
from typing import Any

from fedcount._core.errors import FedcountError

OLDEST, NEWEST = (1, 22), (1, 42)
OLDEST_FOR_SCRIPTS, FIRST_WITH_APPS = (1, 0), (1, 8)
WRITTEN_FOR_0_X = (
    "the program was written for flwr 0.x, which fedcount doesn't support; port it to flwr 1.0 or"
    " later"
)
SERVER_NODE_ID = RUN_ID = TASK_ID = 1

# Each name's homes, the newest first.
_HOMES = {
    "ArrayRecord": ["flwr.app"],
    "ConfigRecord": ["flwr.app"],
    "Context": ["flwr.app"],
    "Error": ["flwr.app"],
    "ErrorCode": ["flwr.common.constant"],
    "Metadata": ["flwr.app"],
    "Message": ["flwr.app"],
    "RecordDict": ["flwr.app"],
    "ClientApp": ["flwr.clientapp"],
    "Grid": ["flwr.serverapp"],
    "ServerApp": ["flwr.serverapp"],
    "ClientManager": ["flwr.server", "flwr.compat.server"],
    "Run": ["flwr.supercore.run", "flwr.common.typing"],
    "flatten_dict": ["flwr.common.config"],
    "get_fused_config_from_dir": ["flwr.common.config"],
    "parse_config_args": ["flwr.common.config"],
    "load_app": ["flwr.supercore.object_ref", "flwr.common.object_ref"],
}
# Flower's sampler logs this, and the strategy goes on with no client.
SAMPLING_FAILED = "Sampling failed"


@functools.cache
def find(name: str) -> Any:
    for home in _HOMES[name]:
        with contextlib.suppress(ImportError, AttributeError):
            return getattr(importlib.import_module(home), name)
    raise FedcountError(mismatch(f"{_HOMES[name][0]}.{name} is missing"))


def version() -> str:
    return str(getattr(sys.modules.get("flwr"), "__version__", "of an unknown version"))


def is_before(release: tuple[int, int]) -> bool:
    numbers = tuple(map(int, re.findall(r"\d+", version())[:2]))
    return bool(numbers) and numbers < release


def check_is_at_least(oldest: tuple[int, int], program: str) -> None:
    if is_before(OLDEST_FOR_SCRIPTS):
        raise FedcountError(f"flwr {version()} is too old: {WRITTEN_FOR_0_X}")
    if is_before(oldest):
        raise FedcountError(
            f"flwr {version()} is too old: {program} is rehearsed on flwr {oldest[0]}.{oldest[1]}"
            " or later; upgrade it, or name an environment that has a newer one with --python"
        )


def mismatch(cause: str) -> str:
    oldest, newest = (".".join(map(str, release)) for release in (OLDEST, NEWEST))
    return (
        f"this fedcount can't work with flwr {version()} ({cause}); it is tested"
        f" with flwr {oldest} to {newest}, so update fedcount, or run"
        f" `pip install 'flwr>={oldest},<{NEWEST[0]}.{NEWEST[1] + 1}'`"
    )


@contextlib.contextmanager
def relying_on_internals() -> Iterator[None]:
    """Turns any error inside into one that says this release of Flower isn't supported."""
    try:
        yield
    except FedcountError:
        raise
    except Exception as error:
        raise FedcountError(mismatch(f"{type(error).__name__}: {error}")) from error


def prepare() -> None:
    """Finds Flower's names and sets the run's ids, as its runtime does before it loads an app."""
    for name in _HOMES:
        find(name)
    with contextlib.suppress(ImportError):  # Older releases have none.
        identity = importlib.import_module("flwr.supercore.task_identity").TaskIdentity
        identity.run_id, identity.task_id, identity.node_id = RUN_ID, TASK_ID, SERVER_NODE_ID


def context(node_id: int, node_config: dict[str, Any], run_config: dict[str, Any]) -> Any:
    return find("Context")(
        run_id=RUN_ID,
        node_id=node_id,
        node_config=dict(node_config),
        state=find("RecordDict")(),
        run_config=dict(run_config),
    )


def older_parts(server_app: Any, client_app: Any) -> tuple[Callable[[Any], Any], Any] | None:
    """Returns the `server_fn` and the `client_fn` of apps from before `OLDEST`, if that is all.

    Mods, a lifespan and a `main` of the app's own need Flower's messages, which have changed since.
    """
    apps = server_app, client_app
    lifespans = (getattr(app, "_lifespan", None) for app in apps)
    if any(one and not one.__module__.startswith("flwr.") for one in lifespans):
        return None
    if server_app._main or client_app._mods or not client_app._call:
        return None
    names = ("server", "config", "strategy", "client_manager")
    given = SimpleNamespace(**{name: getattr(server_app, f"_{name}") for name in names})
    server_fn = getattr(server_app, "_server_fn", None) or (lambda context: given)
    return server_fn, inspect.getclosurevars(client_app._call).nonlocals["client_fn"]


def run_details(overrides: dict[str, Any]) -> Any:
    details = find("Run").create_empty(RUN_ID)
    details.override_config = overrides
    return details


def load(reference: str, app: Path) -> Any:
    try:
        return find("load_app")(reference, ImportError, app)
    except ImportError as error:
        # Older releases hide what is missing behind "Unable to load module".
        if type(error) is ImportError and isinstance(error.__cause__, ModuleNotFoundError):
            raise error.__cause__ from None
        raise


def records(message: Any, class_name: str) -> dict[str, Any]:
    """Returns a message's records of one class, by their names.

    Flower's own views, such as `array_records`, are cycles that keep a message in memory.
    """
    content = message.content if message.has_content() else {}
    return {name: one for name, one in content.items() if isinstance(one, find(class_name))}


def stamp(message: Any, message_id: str, source: int) -> None:
    """Sets a message's id, run and source, as a transport does. They have no setters."""
    vars(message.metadata).update(_message_id=message_id, _run_id=RUN_ID, _src_node_id=source)


def delivered(message: Any) -> Any:
    """Returns the message as its receiver gets it, sharing only immutable bytes with the sender."""
    metadata = copy.copy(message.metadata)
    if message.has_error():
        return find("Message")(metadata=metadata, error=copy.copy(message.error))
    content = find("RecordDict")()
    for name, record in message.content.items():
        if isinstance(record, find("ArrayRecord")):
            content[name] = type(record)({key: _copied(array) for key, array in record.items()})
        else:
            content[name] = type(record).inflate(record.deflate())
    return find("Message")(metadata=metadata, content=content)


def _copied(array: Any) -> Any:
    twin = copy.copy(array)
    if not isinstance(twin.data, bytes):
        twin.data = bytes(twin.data)
    return twin


def wire_objects(message: Any) -> dict[str, int]:
    """Returns the size of each object that Flower makes of a message, by the hash of its content.

    The message's own object is under "". Flower's `get_all_nested_objects` finds the same ones,
    but hashes every array again.
    """
    sizes: dict[str, int] = {}
    pending = [("", message)]
    while pending:
        name, part = pending.pop()
        if name not in sizes:
            sizes[name] = len(part.deflate())
            pending += (part.children or {}).items()
    return sizes


def fingerprint(array: Any) -> Hashable:
    """Returns a key for an array's bytes: the hashes that Flower keeps of their chunks."""
    return tuple(name for name, _ in array.slice_array())


def frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def strategy_round() -> tuple[Hashable, int] | None:
    """Returns a key for the `Strategy.start` that is calling, and its round, if one is.

    A strategy need not put the round in its messages, and may be started more than once.
    """
    for frame in frames(sys._getframe()):
        if frame.f_code.co_name == "start" and "current_round" in frame.f_code.co_varnames:
            names = frame.f_locals
            if type(names.get("current_round")) is int and type(names.get("t_start")) is float:
                return names["t_start"], names["current_round"]
    return None


def nodes_wanted(innermost: FrameType | None) -> int | None:
    """Returns how many nodes a sampler on this stack asks for, if it is one that says."""
    for frame in frames(innermost):
        wanted = None
        if frame.f_code.co_name == "sample_nodes":
            wanted = frame.f_locals.get("min_available_nodes")
        elif frame.f_code.co_name == "wait_for" and is_client_manager(frame):
            wanted = frame.f_locals.get("num_clients")
        if isinstance(wanted, int):
            return wanted
    return None


def is_client_manager(frame: FrameType) -> bool:
    return "self" in frame.f_code.co_varnames and isinstance(
        frame.f_locals.get("self"), find("ClientManager")
    )

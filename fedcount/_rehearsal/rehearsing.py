"""Rehearses a Flower app: checks what is asked, runs the app, and returns the `Run`."""

import dataclasses
import importlib
import importlib.util
import json
import numbers
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from fedcount._core.errors import FedcountError, WrongKindError, excerpt, naming, type_name
from fedcount._core.run import Run
from fedcount._core.tensor import as_count
from fedcount._rehearsal import failures, launching, programs
from fedcount._rehearsal.parent import ChildRunner, Progress
from fedcount._rehearsal.request import Config, Request
from fedcount._runs import building

GivenConfig = Mapping[str, Any] | str | Iterable[str] | None

_MOST_NODES = 1_000_000


def rehearse(
    app: str | os.PathLike[str],
    *,
    nodes: int | None = None,
    rounds: int | None = None,
    stop_after: int | None = None,
    run_config: GivenConfig = None,
    node_config: GivenConfig = None,
    data: bool = True,
    loaders: Iterable[str] = (),
    timeout: float | None = None,
    to_planned: bool = False,
    progress: Progress | None = None,
    launch: launching.Launcher = launching.new_interpreter,
) -> Run:
    if not isinstance(app, str | os.PathLike):
        raise WrongKindError(f"app must be the path of a Flower app's folder, not {type_name(app)}")
    nodes, rounds = _positive("nodes", nodes), _positive("rounds", rounds)
    stop_after = _positive("stop_after", stop_after)
    if nodes and nodes > _MOST_NODES:
        raise FedcountError(f"a rehearsal has at most {_MOST_NODES:,} nodes, not {nodes:,}")
    if not isinstance(data, bool):
        raise WrongKindError(f"data must be True or False, not {type_name(data)}")
    functions = _texts(loaders, "loaders must be texts such as 'my_app.task:load_data'")
    if functions and data:
        raise FedcountError("a loader is stood in for only without data; add --no-data")
    request = Request(
        os.fspath(app),
        os.getcwd(),
        nodes=nodes,
        stop_after=min(filter(None, (stop_after, rounds)), default=None),
        run_config=_config(run_config, "run_config"),
        node_config=_config(node_config, "node_config"),
    )
    with naming(os.fspath(app)):
        request = programs.prepared(request)
        if importlib.util.find_spec("flwr") is None:
            raise FedcountError(
                "a rehearsal needs Flower; run `pip install flwr` where fedcount is installed"
            )
        runner = ChildRunner(launch, timeout, progress)
        try:
            if data:
                log = runner.run(request)
            else:
                log = importlib.import_module("fedcount._no_data").rehearse_without_data(
                    Path(request.folder),
                    functions,
                    lambda setting: runner.run(dataclasses.replace(request, without_data=setting)),
                )
        finally:
            runner.cancel()
        nodes = request.nodes or log.clients
        if log.failure:
            raise failures.error_of(log.failure, nodes, data)
        if log.complete and not any(sent.round for sent in log.messages):
            raise FedcountError(
                "the ServerApp ended before its first round; check the run config, and whether it"
                f" needs more than {nodes:,} --nodes"
                + "".join(f"; {warning}" for warning in log.warnings)
            )
    return building.build_run(log, rounds, data, to_planned=to_planned)


def _positive(name: str, given: object) -> int | None:
    count = None if given is None else as_count(name, given)
    if count == 0:
        raise FedcountError(f"{name} must be 1 or more, not 0")
    return count


def _config(config: GivenConfig, name: str) -> Config:
    if isinstance(config, Mapping):
        return dict(json.loads(json.dumps(config, default=_plain)))
    return _texts(config or (), f"{name} must be a mapping, or text such as 'lr=0.1'")


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, numbers.Real):  # Such as NumPy's, in a sweep.
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    raise FedcountError(
        f"a config holds numbers, booleans, strings and mappings, not {type(value).__name__}"
    )


def _texts(given: object, rule: str) -> tuple[str, ...]:
    texts: tuple[Any, ...] = (given,)
    if isinstance(given, Iterable) and not isinstance(given, str):
        texts = tuple(given)
    if not all(isinstance(text, str) for text in texts):
        raise WrongKindError(f"{rule}, not {excerpt(given)}")
    return texts

"""Rehearses a program: checks what is asked, runs the program, and returns the `Run`."""

import json
import numbers
import os
import shlex
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from fedcount._core.errors import FedcountError, WrongKindError, excerpt, naming, type_name
from fedcount._core.run import Run
from fedcount._core.tensor import as_count
from fedcount._rehearsal import failures, launching, programs, running
from fedcount._rehearsal.commands import Command
from fedcount._rehearsal.parent import Progress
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
    args: Iterable[Any] | str = (),
    client: Iterable[str] | str = (),
    run: int = 1,
    python: str | os.PathLike[str] | None = None,
    stubs: Iterable[str] = (),
    timeout: float | None = None,
    in_place: bool = False,
    folder: str | os.PathLike[str] = ".",
    settings: Mapping[str, Any] | None = None,
    to_planned: bool = False,
    progress: Progress | None = None,
    launch: launching.Launcher | None = None,
    other_options: Iterable[str] = (),
    advise: Callable[[str], None] | None = None,
    is_stored: bool = True,
) -> Run:
    """Returns a program's run. It takes these, and the options that say how it is run.

    Args:
      folder: The working folder, from which `app` and `python` are found.
      settings: What a sweep sets in an app's run config.
      launch: Starts each child, for a caller that has a fork server of its own.
      to_planned: Whether a run that is stopped early is projected to its planned length.
      other_options: The words of a command's further options, to repeat in the next command.
      advise: Is told the next command where a run without data got only part of the way. That
        holds the program's arguments, so it is not among the run's warnings.
      is_stored: Whether the run may be stored, so that its warnings must quote no argument.
    """
    if not isinstance(app, str | os.PathLike):
        raise WrongKindError(f"app must be the path of an app or a script, not {type_name(app)}")
    nodes, rounds = _positive("nodes", nodes), _positive("rounds", rounds)
    stop_after = _positive("stop_after", stop_after)
    if nodes and nodes > _MOST_NODES:
        raise FedcountError(f"a rehearsal has at most {_MOST_NODES:,} nodes, not {nodes:,}")
    for name, switch in {"data": data, "in_place": in_place}.items():
        if not isinstance(switch, bool):
            raise WrongKindError(f"{name} must be True or False, not {type_name(switch)}")
    if in_place and not data:
        raise FedcountError(
            "--in-place needs data: without it, the program would save made-up results"
        )
    functions = _texts(loaders, "loaders must be texts such as 'my_app.task:load_data'")
    modules = _texts(stubs, "stubs must be the names of modules")
    for module in modules:
        if not all(map(str.isidentifier, module.split("."))):
            raise FedcountError(f"a stub is a module's name, as in cuml, not {excerpt(module)}")
    if (functions or modules) and data:
        what = "a loader" if functions else "a module"
        raise FedcountError(f"{what} is stood in for only without data; add --no-data")
    folder = os.path.realpath(folder)
    request = Request(
        os.fspath(app),
        folder,
        nodes=nodes,
        stop_after=min(filter(None, (stop_after, rounds)), default=None),
        run_config=_config(run_config, "run_config"),
        node_config=_config(node_config, "node_config"),
        in_place=in_place,
        args=_arguments(args),
        clients=_texts(client, "client must be a text such as 'client.py --id {i}', or several"),
        run=_positive("run", run) or 1,
        python=_interpreter(python, folder),
        settings=json.loads(json.dumps(settings or {}, default=_plain)),
    )
    command = Command(
        request.target,
        Path(folder),
        nodes=nodes,
        client=tuple(request.clients),
        run=request.run,
        python=None if python is None else os.fspath(python),
        run_config=request.run_config,
        node_config=request.node_config,
        stop_after=stop_after,
        rounds=rounds,
        data=data,
        loaders=functions,
        stubs=modules,
        in_place=in_place,
        timeout=_seconds(timeout),
        args=tuple(request.args),
        others=tuple(other_options),
    )
    with naming(os.fspath(app)), failures.blanking_what_is_stored(command):
        rehearsal = running.Rehearsal(programs.prepared(request, command), command, progress)
        log = rehearsal.log(launch)
    if advise and (further := rehearsal.way_past_the_data(log)):
        advise(further)
    if is_stored:
        log = rehearsal.without_arguments(log)
    return building.build_run(log, rounds, data, to_planned=to_planned)


def _arguments(args: object) -> tuple[str, ...]:
    if isinstance(args, str):
        try:
            return tuple(shlex.split(args))
        except ValueError as error:
            raise FedcountError(f"args: can't read {excerpt(args)}: {error}") from None
    if isinstance(args, Iterable):
        args = [str(one) if isinstance(one, numbers.Real | os.PathLike) else one for one in args]
    return _texts(args, "args must be a list of texts, such as ['--rounds', '3']")


def _interpreter(python: object, folder: str) -> str | None:
    if python is None:
        return None
    if not isinstance(python, str | os.PathLike):
        raise WrongKindError(f"python must be the path of an interpreter, not {type_name(python)}")
    return launching.interpreter(os.fspath(python), folder)


def _seconds(timeout: object) -> float | None:
    if timeout is None:
        return None
    if isinstance(timeout, bool) or not isinstance(timeout, numbers.Real):
        raise WrongKindError(f"timeout must be a number of seconds, not {type_name(timeout)}")
    if not float(timeout) > 0:
        raise FedcountError(f"timeout must be more than 0 seconds, not {timeout}")
    return float(timeout)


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

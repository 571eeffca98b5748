"""The kind of program that is a folder, whose pyproject.toml names its two components."""

import dataclasses
import os
from pathlib import Path
from typing import Any, NamedTuple

from fedcount._core import toml_files
from fedcount._core.errors import FedcountError, MissingFileError, excerpt, naming, type_name
from fedcount._rehearsal.flower import configs, releases, simulation
from fedcount._rehearsal.request import Request
from fedcount._rehearsal.session import Session

_DEFAULT_NODES = 2
_WHAT_AN_APP_IS = (
    "a Flower app is a folder whose pyproject.toml names a serverapp and a clientapp under"
    " [tool.flwr.app.components]"
)


class App(NamedTuple):
    folder: Path
    serverapp: str
    clientapp: str
    nodes: int


def claims(request: Request) -> bool:
    return True


def prepare(request: Request) -> Request:
    app = read(Path(request.folder, request.target))
    folder, nodes = str(app.folder), request.nodes or app.nodes
    details = {"ServerApp": app.serverapp, "ClientApp": app.clientapp}
    return dataclasses.replace(request, target=folder, folder=folder, nodes=nodes, details=details)


def run(session: Session) -> None:
    request, folder = session.request, Path(session.request.folder)
    watch = simulation.import_flower(session)
    simulation.check_release()
    overrides = configs.parsed(request.run_config, "--run-config")
    node_config = configs.parsed(request.node_config, "--node-config")
    run_config = configs.run_config(folder, overrides)
    session.enter(folder)
    simulation.simulate(
        _component("ServerApp", session),
        _component("ClientApp", session),
        session,
        watch,
        nodes=request.nodes,
        run_config=run_config,
        overrides=overrides,
        node_config=node_config,
    )


def read(path: Path) -> App:
    if not path.exists():
        raise MissingFileError(f"there is no such folder; {_WHAT_AN_APP_IS}")
    folder = path.parent if path.name == "pyproject.toml" else path
    if not (folder / "pyproject.toml").is_file():
        cause = "it has no pyproject.toml" if folder.is_dir() else "it is a file"
        raise FedcountError(f"this is no Flower app, as {cause}; {_WHAT_AN_APP_IS}")
    with naming("pyproject.toml"):
        flower = _table(toml_files.read(folder / "pyproject.toml"), "tool", "flwr")
    components = _table(flower, "app", "components")
    for name in ("serverapp", "clientapp"):
        if not isinstance(components.get(name), str):
            raise FedcountError(f"this is no Flower app, as it has no {name}; {_WHAT_AN_APP_IS}")
    return App(folder.resolve(), components["serverapp"], components["clientapp"], _nodes(flower))


def is_app(path: str | os.PathLike[str]) -> bool:
    try:
        read(Path(path))
    except (ValueError, OSError):
        return False
    return True


def _component(class_name: str, session: Session) -> Any:
    reference = session.request.details[class_name]
    try:
        component = releases.load(reference, Path(session.request.folder))
    except BaseException as error:
        session.channel.raised("import", error)
    if not isinstance(component, releases.find(class_name)):
        raise FedcountError(
            f"pyproject.toml names {reference} as the {class_name},"
            f" but it is {type_name(component)}"
        )
    return component


def _table(parent: dict[str, Any], *keys: Any) -> dict[str, Any]:
    for key in keys:
        child = parent.get(key) if isinstance(key, str) else None
        parent = child if isinstance(child, dict) else {}
    return parent


def _nodes(flower: dict[str, Any]) -> int:
    """Takes the default federation's setting, or else that of the first which has one."""
    federations = _table(flower, "federations")
    for name in (federations.get("default"), *federations):
        nodes = _table(federations, name, "options").get("num-supernodes")
        if nodes is None:
            continue
        if type(nodes) is not int or nodes < 1:
            raise FedcountError(
                f"pyproject.toml: num-supernodes must be 1 or more, not {excerpt(nodes)}"
            )
        return nodes
    return _DEFAULT_NODES

"""The kind of program that is a folder, whose pyproject.toml names its two components."""

import dataclasses
import os
from pathlib import Path
from typing import Any, NamedTuple

from fedcount._core import toml_files
from fedcount._core.errors import FedcountError, MissingFileError, naming, type_name
from fedcount._rehearsal.flower import configs, nodes, releases, simulation
from fedcount._rehearsal.request import Request
from fedcount._rehearsal.session import Session
from fedcount._runs.events import ClientsChosen

_WHAT_AN_APP_IS = (
    "a Flower app is a folder whose pyproject.toml names a serverapp and a clientapp under"
    " [tool.flwr.app.components]"
)


class App(NamedTuple):
    folder: Path
    serverapp: str
    clientapp: str
    federations: dict[str, Any]
    config: dict[str, Any]


def claims(request: Request) -> bool:
    return True


def prepare(request: Request) -> Request:
    app = read(Path(request.folder, request.target))
    configs.check_settings(request.settings, app.config)
    count, source = (request.nodes, "given") if request.nodes else nodes.of_app(app.federations)
    folder = str(app.folder)
    details = {"ServerApp": app.serverapp, "ClientApp": app.clientapp, "nodes_from": source}
    return dataclasses.replace(request, target=folder, folder=folder, nodes=count, details=details)


def run(session: Session) -> None:
    request, folder = session.request, Path(session.request.folder)
    watch = simulation.import_flower(session)
    simulation.check_release("an app's folder")
    overrides = configs.parsed(request.run_config, "--run-config") | request.settings
    node_config = configs.parsed(request.node_config, "--node-config")
    run_config = configs.run_config(folder, overrides)
    session.channel.emit(ClientsChosen(request.details["nodes_from"]))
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
        flower = toml_files.table(toml_files.read(folder / "pyproject.toml"), "tool", "flwr")
    components = toml_files.table(flower, "app", "components")
    for name in ("serverapp", "clientapp"):
        if not isinstance(components.get(name), str):
            raise FedcountError(f"this is no Flower app, as it has no {name}; {_WHAT_AN_APP_IS}")
    federations = toml_files.table(flower, "federations")
    references = components["serverapp"], components["clientapp"]
    return App(
        folder.resolve(), *references, federations, toml_files.table(flower, "app", "config")
    )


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

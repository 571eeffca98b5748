"""The kind of program that is a folder, whose pyproject.toml names its two components."""

import dataclasses
import os
from pathlib import Path
from typing import Any, NamedTuple

from fedcount._core import toml_files
from fedcount._core.errors import FedcountError, MissingFileError, naming, type_name
from fedcount._core.provenance import ClientsFrom
from fedcount._rehearsal import sources
from fedcount._rehearsal.flower import configs, nodes, releases, simulation
from fedcount._rehearsal.interfaces import Framework, Kind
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


def prepare(request: Request) -> Request:
    if request.args or request.clients or request.run != 1:
        raise FedcountError(
            "arguments, --client and --run are for a script; give an app its settings with"
            " --run-config"
        )
    app = read(Path(request.folder, request.target))
    configs.check_settings(request.settings, app.config)
    source: ClientsFrom = "given"
    count, source = (request.nodes, source) if request.nodes else nodes.of_app(app.federations)
    folder = str(app.folder)
    return dataclasses.replace(
        request,
        target=folder,
        folder=folder,
        nodes=count,
        clients_from=source,
        run_config=configs.located(request.run_config, request.folder),
        node_config=configs.located(request.node_config, request.folder),
    )


def _run(session: Session, framework: Framework) -> None:
    request, folder = session.request, Path(session.request.folder)
    watch = simulation.import_flower(session)
    simulation.check_release("an app's folder")
    overrides = configs.parsed(request.run_config, "--run-config") | request.settings
    node_config = configs.parsed(request.node_config, "--node-config")
    run_config = configs.run_config(folder, overrides)
    session.channel.emit(ClientsChosen(request.clients_from))
    app = read(folder)
    session.enter(folder)
    simulation.simulate(
        _component("ServerApp", app.serverapp, session),
        _component("ClientApp", app.clientapp, session),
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


def is_stale(folder: Path) -> bool:
    """Whether an app's pyproject.toml names a component that its own code doesn't have."""
    app = read(folder)
    for reference in (app.serverapp, app.clientapp):
        module, _, name = reference.partition(":")
        path = Path(folder, *module.split("."))
        texts = [sources.content(one) for one in (Path(f"{path}.py"), path / "__init__.py")]
        if not any(
            name.partition(".")[0].encode() in text or b"import *" in text for text in texts
        ):
            return True
    return False


def _why_not(path: Path) -> str:
    try:
        read(path)
    except FedcountError as error:
        return str(error).partition("; ")[0]
    return ""


def _component(class_name: str, reference: str, session: Session) -> Any:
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


KIND = Kind(
    "app",
    "a Flower app, which is a folder whose pyproject.toml names a serverapp and a clientapp under"
    " [tool.flwr.app.components]",
    lambda request: is_app(Path(request.folder, request.target)),
    prepare,
    _run,
    server="the ServerApp",
    cannot_start="can't be imported",
    has_config=True,
    why_not=_why_not,
    imports=("flwr.common.config",),
)

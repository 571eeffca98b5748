"""The "entries" of a comparison's JSON. The first entry is the baseline."""

from collections.abc import Iterator, Mapping
from typing import Any

from fedcount._comparing import figures
from fedcount._comparing.figures import Figure, Sender, whole_run
from fedcount._core.inventory import Inventory, totals
from fedcount._core.payload import DIRECTIONS
from fedcount._core.run import Run, is_projected
from fedcount._core.traffic import SCOPES, Scale


def of_models(entries: Mapping[str, Inventory]) -> Iterator[dict[str, Any]]:
    for name, model in entries.items():
        first = next(iter(entries.values()))
        yield {
            "name": name,
            "total": totals(model),
            "model": totals(model.where(role="model")),
            "buffer": totals(model.where(role="buffer")),
            "ratio": _ratios(figures.of_model(model), figures.of_model(first)),
        }


def of_rounds(entries: Mapping[str, Sender], scale: Scale) -> Iterator[dict[str, Any]]:
    for name, value in entries.items():
        sent, first = figures.one_round(value), next(iter(entries.values()))
        run_ratio = figures.ratio(whole_run(value, scale), whole_run(first, scale))
        yield {
            "name": name,
            "kind": "run" if isinstance(value, Run) else "payload",
            "down": totals(sent.down),
            "up": totals(sent.up),
            "phases": sent.phases,
            "ratio": _ratios(figures.of_round(value), figures.of_round(first)) | {"run": run_ratio},
            "parameters": {way: figures.parameters(value, way).amount for way in DIRECTIONS},
            "wire_bytes": {way: figures.amount(figures.wire(value, way)) for way in DIRECTIONS},
            **(_traffic_of(value, scale) if isinstance(value, Run) else scale.to_dict(sent)),
        }


def _traffic_of(run: Run, scale: Scale) -> dict[str, Any]:
    """Has the keys of a round's traffic, but with the run's own clients, rounds and totals."""
    traffic: dict[str, Any] = {
        "clients": run.clients,
        "rounds": run.rounds,
        "basis": scale.basis.value,
        "exact": figures.of_run(run, "server_per_run")["both"].exact,
        "projected": is_projected(run),
        "stopped": run.stopped,
    }
    fewest, most = figures.clients_per_round(run, scale) or (None, None)
    traffic["clients_per_round"] = {"min": fewest, "max": most}
    traffic["run_wire_bytes"] = figures.amount(figures.whole_run_wire(run, scale))
    for scope in SCOPES:
        own = figures.of_run(run, scope)
        traffic[scope] = {direction: own[direction].amount for direction in DIRECTIONS}
    if scale.downlink or scale.uplink:
        traffic["client_seconds_per_round"] = scale.seconds(run.heaviest)
    return {"traffic": traffic}


def _ratios(own: Mapping[str, Figure], first: Mapping[str, Figure]) -> dict[str, float | None]:
    return {key: figures.ratio(figure, first[key]) for key, figure in own.items()}

"""The "entries" of a comparison's JSON. The first entry is the baseline."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from fedcount._comparing import figures
from fedcount._comparing.figures import Figure, Sender, whole_run
from fedcount._comparing.scores.curves import Curve
from fedcount._core import adjusting
from fedcount._core import run as runs
from fedcount._core.basis import Basis
from fedcount._core.inventory import Inventory, totals
from fedcount._core.payload import DIRECTIONS
from fedcount._core.run import Run
from fedcount._core.traffic import SCOPES, Scale


def of_models(entries: Mapping[str, Inventory], basis: Basis) -> Iterator[dict[str, Any]]:
    for name, model in entries.items():
        first = next(iter(entries.values()))
        yield {
            "name": name,
            "total": totals(model),
            "model": totals(model.where(role="model")),
            "buffer": totals(model.where(role="buffer")),
            "ratio": _ratios(figures.of_model(model), figures.of_model(first)),
            "headline": _headline(figures.of_model(model, basis), figures.of_model(first, basis)),
        }


def of_rounds(
    entries: Mapping[str, Sender], scale: Scale, is_packed: bool
) -> Iterator[dict[str, Any]]:
    """Yields each entry of rounds and runs.

    "headline" and the times are on the basis of `scale`, as the table is. "traffic" names the
    basis of its own totals, which for a run is packed only if the user asked, as `is_packed` says.
    """
    in_bytes = dataclasses.replace(scale, basis=Basis.BYTES)
    as_asked = dataclasses.replace(scale, basis=Basis.of_flag(is_packed))
    for name, value in entries.items():
        sent, first = figures.one_round(value), next(iter(entries.values()))
        run_ratio = figures.ratio(whole_run(value, in_bytes), whole_run(first, in_bytes))
        traffic = _traffic_of(value, as_asked) if isinstance(value, Run) else as_asked.to_dict(sent)
        if scale.downlink or scale.uplink:
            traffic["traffic"]["client_seconds_per_round"] = scale.seconds(sent)
        yield {
            "name": name,
            "kind": "run" if isinstance(value, Run) else "payload",
            "down": totals(sent.down),
            "up": totals(sent.up),
            "phases": sent.phases,
            "ratio": _ratios(figures.of_round(value), figures.of_round(first)) | {"run": run_ratio},
            "parameters": {way: figures.parameters(value, way).amount for way in DIRECTIONS},
            "wire_bytes": {way: figures.amount(figures.wire(value, way)) for way in DIRECTIONS},
            **traffic,
            "headline": _headline(_headline_figures(value, scale), _headline_figures(first, scale)),
            "bits_per_parameter": figures.bits_per_parameter(value, first, scale.basis),
            "held": sent.held and _held(sent.held),
            "predicted": figures.is_predicted(value),
            "assumed": [assumption.to_dict() for assumption in adjusting.assumed_in(value)],
        }


def of_curve(curve: Curve, baseline: Curve) -> dict[str, Any]:
    """Returns the keys that an entry gets from its scores, and from a target if there is one."""
    found: dict[str, Any] = {}
    if curve.best is not None:
        ratio = {"ratio": figures.ratio(curve.cost, baseline.cost)}
        found["to_target"] = curve.reached.to_dict() | ratio if curve.reached else None
        found["best_score"] = curve.best
    return found | {"curve": [point.to_dict() for point in curve.points]}


def _held(arguments: Inventory) -> dict[str, Any]:
    return {
        "server": totals(arguments.where(placement="server")),
        "client": totals(arguments.where(placement="clients")),
    }


def _headline_figures(value: Sender, scale: Scale) -> dict[str, Figure | None]:
    one_round = figures.on_basis(figures.of_round(value), scale.basis)
    return {
        **{key: one_round[key] for key in figures.WAYS},
        **{f"{way}_mean": figures.mean(value, way, scale.basis) for way in DIRECTIONS},
        "run": whole_run(value, scale),
    }


def _headline(
    own: Mapping[str, Figure | None], first: Mapping[str, Figure | None]
) -> dict[str, Any]:
    amounts = {key: figures.amount(figure) for key, figure in own.items()}
    return {**amounts, "ratio": _ratios(own, first)}


def _traffic_of(run: Run, scale: Scale) -> dict[str, Any]:
    """Returns the keys of a round's traffic, with the run's own clients, rounds and totals."""
    traffic: dict[str, Any] = {
        "clients": run.clients,
        "rounds": run.rounds,
        "basis": scale.basis.value,
        "exact": figures.of_run(run, "server_per_run")["both"].exact,
        "projected": runs.is_projected(run),
        "stopped": run.stopped,
    }
    fewest, most = figures.clients_per_round(run, scale) or (None, None)
    traffic["clients_per_round"] = {"min": fewest, "max": most}
    traffic["run_wire_bytes"] = figures.amount(figures.whole_run_wire(run, scale))
    for scope in SCOPES:
        own = figures.on_basis(figures.of_run(run, scope), scale.basis)
        traffic[scope] = {direction: own[direction].amount for direction in DIRECTIONS}
    return {"traffic": traffic}


def _ratios(
    own: Mapping[str, Figure | None], first: Mapping[str, Figure | None]
) -> dict[str, float | None]:
    return {key: figures.ratio(figure, first[key]) for key, figure in own.items()}

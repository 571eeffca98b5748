"""The rows of a comparison's CSV. Programs read it by position, so a new column goes last."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

from fedcount._comparing import figures
from fedcount._comparing.comparison import (
    Comparison,
    asked_scoring,
    curves_of,
    in_order_of_trials,
    models,
    runs_in,
    scale_of,
    senders,
    swept,
)
from fedcount._comparing.figures import Figure, Sender, whole_run
from fedcount._comparing.scores.curves import Curve
from fedcount._comparing.trials import Trial
from fedcount._core import run as runs
from fedcount._core import secure_protocol
from fedcount._core.basis import Basis
from fedcount._core.inventory import has_exact_bytes
from fedcount._core.payload import DIRECTIONS
from fedcount._core.run import Run
from fedcount._core.traffic import Scale

_Record = dict[str, Any]
_SIDES = ("down", "up", "packed_up")


def as_records(comparison: Comparison) -> tuple[list[str], list[list[object]]]:
    """Returns a header and a row for each entry."""
    records = [*_model_records(comparison), *_round_records(comparison)]
    last = [*_last_model_records(comparison), *_last_round_records(comparison)]
    if swept(comparison).trials:
        records = [_with_trial(*row) for row in in_order_of_trials(comparison, records)]
        last = [record for _, record in in_order_of_trials(comparison, last)]
    rows = [_joined(*pair) for pair in zip(records, last, strict=True)]
    return list(rows[0]), [list(row.values()) for row in rows]


def _with_trial(trial: Trial, record: _Record) -> _Record:
    """Adds a column for each setting. One that is named like a figure is `setting_NAME`."""
    outcome = trial.to_dict()
    record = dict(record)
    for key, value in outcome.pop("settings").items():
        title = key
        while title in record or title in outcome:
            title = f"setting_{title}"
        record[title] = str(value) if isinstance(value, list) else value
    return record | outcome


def _joined(record: _Record, last: _Record) -> _Record:
    """Adds the columns that follow a sweep's settings. One named like a setting is `NAME_`."""
    joined = dict(record)
    for key, value in last.items():
        title = key
        while title in joined:
            title += "_"
        if key != "name":
            joined[title] = value
    return joined


def _with_ratios(
    own: dict[str, Figure], first: dict[str, Figure], keys: Iterable[str], suffix: str
) -> _Record:
    record: _Record = {}
    for key in keys:
        record[key + suffix] = own[key].amount
        record[f"{key}_ratio"] = figures.ratio(own[key], first[key])
    return record


def _model_records(comparison: Comparison) -> Iterator[_Record]:
    entries = {name: figures.of_model(model) for name, model in models(comparison).items()}
    for name, own in entries.items():
        yield {
            "name": name,
            **_with_ratios(own, next(iter(entries.values())), own, ""),
            "exact": all(figure.exact for figure in own.values()),
        }


def _last_model_records(comparison: Comparison) -> Iterator[_Record]:
    entries = models(comparison)
    sizes = {name: figures.of_model(one, Basis.PACKED)["bytes"] for name, one in entries.items()}
    for name, own in sizes.items():
        ratio = figures.ratio(own, next(iter(sizes.values())))
        yield {"name": name, "packed_bytes": own.amount, "packed_bytes_ratio": ratio}


def _round_records(comparison: Comparison) -> Iterator[_Record]:
    entries, scale = senders(comparison), scale_of(comparison)
    for name, value in entries.items():
        sent, first = figures.one_round(value), next(iter(entries.values()))
        own, baseline = figures.of_round(value), figures.of_round(first)
        record = {"name": name, **_with_ratios(own, baseline, _SIDES, "_bytes")}
        record |= {"up_elements": sent.up.elements, "secure_elements": sent.up.secure_elements}
        for scope in scale.scopes():
            scaled = figures.in_scope(value, scope, scale) or {}
            record |= {f"{scope}_{key}_bytes": scaled[key].amount for key in _SIDES}
        record["exact"] = own["both"].exact
        record |= _with_ratios(own, baseline, ["both"], "_bytes")
        if runs_in(comparison) or "server_per_run" in scale.scopes():
            record |= _run_record(value, first, dataclasses.replace(scale, basis=Basis.BYTES))
        if scale.clients:
            record["secure_protocol_bytes"] = secure_protocol.estimated_bytes(sent, scale.clients)
        if scale.uplink or scale.downlink:
            record |= {f"{side}_seconds": time for side, time in scale.seconds(sent).items()}
        yield record | _message_record(value, scale)


def _message_record(value: Sender, scale: Scale) -> _Record:
    fewest, most = figures.clients_per_round(value, scale) or (None, None)
    return {
        **{f"{way}_parameters": figures.parameters(value, way).amount for way in DIRECTIONS},
        **{f"{way}_wire_bytes": figures.amount(figures.wire(value, way)) for way in DIRECTIONS},
        "run_wire_bytes": figures.amount(figures.whole_run_wire(value, scale)),
        "min_clients_per_round": fewest,
        "max_clients_per_round": most,
        "packed_down_bytes": figures.of_round(value)["packed_down"].amount,
    }


def _run_record(value: Sender, first: Sender, scale: Scale) -> _Record:
    total, own = whole_run(value, scale), value if isinstance(value, Run) else scale
    return {
        "clients": own.clients,
        "rounds": own.rounds,
        "run_bytes": total and total.amount,
        "run_ratio": figures.ratio(total, whole_run(first, scale)),
        "run_exact": total and total.exact,
        "run_projected": total and isinstance(value, Run) and runs.is_projected(value),
    }


def _last_round_records(comparison: Comparison) -> Iterator[_Record]:
    entries, scale = senders(comparison), scale_of(comparison)
    packed = dataclasses.replace(scale, basis=Basis.PACKED)
    scoring = asked_scoring(comparison)
    for name, value in entries.items():
        first_name, first = next(iter(entries.items()))
        own, baseline = figures.of_round(value), figures.of_round(first)
        record = {
            "name": name,
            **_with_ratios(own, baseline, ["packed_both"], "_bytes"),
            "run_packed_bytes": figures.amount(whole_run(value, packed)),
            "run_packed_ratio": figures.ratio(whole_run(value, packed), whole_run(first, packed)),
            "basis": scale.basis.value,
            **{f"{way}_mean": figures.mean(value, way, scale.basis).amount for way in DIRECTIONS},
            "bits_per_parameter": figures.bits_per_parameter(value, first, scale.basis),
            "server_holds": figures.amount(figures.held(value, "server")),
            "client_holds": figures.amount(figures.held(value, "clients")),
            "holds_exact": _holds_exact(value),
            "predicted": figures.is_predicted(value),
        }
        if scoring and scoring.target:
            curves = curves_of(comparison)
            record |= _target_record(curves[name], curves[first_name])
        yield record


def _holds_exact(value: Sender) -> bool | None:
    arguments = figures.one_round(value).held
    return None if arguments is None else has_exact_bytes(arguments)


def _target_record(curve: Curve, baseline: Curve) -> _Record:
    reached = curve.reached.to_dict() if curve.reached else {}
    return {
        "rounds_to_target": reached.get("rounds"),
        "run_to_target": reached.get("both"),
        "run_to_target_ratio": figures.ratio(curve.cost, baseline.cost),
        **{f"{way}_to_target": reached.get(way) for way in DIRECTIONS},
        "to_target_exact": reached.get("exact"),
        "to_target_projected": reached.get("projected"),
        "best_score": curve.best,
    }

"""Chooses a comparison's columns, and fills its table."""

from collections.abc import Iterable, Iterator, Sequence

from fedcount._comparing import figures, trials
from fedcount._comparing.comparison import (
    Comparison,
    asked_scoring,
    models,
    runs_in,
    scale_of,
    senders,
    swept,
)
from fedcount._core import secure_protocol, units
from fedcount._core.basis import Basis
from fedcount._core.errors import FedcountError, WrongKindError, check_all, excerpt, suggestion
from fedcount._core.payload import Direction
from fedcount._core.traffic import Scale
from fedcount._report.comparison_kinds import OF_MODELS, OF_ROUNDS, Cell, Kind
from fedcount._report.table import Column, Table

_TO_TARGET = ["rounds_to_target", "run_to_target", "run_to_target_ratio"]
# What a default table gives up, in this order, to fit a page.
SPARED_IN_TURN = (
    ("clients_per_round", "rounds"),
    ("both",),
    ("secure",),
    ("protocol",),
    ("ratio",),
    ("down", "down_mean", "packed_down"),
    ("up", "up_mean", "packed_up"),
)


def parsed(columns: str | Iterable[str] | None) -> list[str] | None:
    """Returns the keys of the columns in a list, or in text with commas between them.

    The column of names always comes first, whether it is asked for or not.
    """
    if columns is None:
        return None
    if isinstance(columns, set | frozenset):
        raise WrongKindError("columns must be in order, so give a list and not a set")
    words = columns.split(",") if isinstance(columns, str) else check_all("columns", columns, str)
    keys = ["_".join(word.replace("-", " ").split()) for word in words]
    known = [*OF_ROUNDS, *OF_MODELS]
    for key in keys:
        if key not in ("", "name", *known):
            advice = suggestion(key, known) or f"; there are {', '.join(known)}"
            raise FedcountError(f"{excerpt(key)} is no column{advice}")
    if not set(keys) & set(known):
        raise FedcountError("choose at least one column besides the name")
    return [key for key in dict.fromkeys(keys) if key in known]


def chosen(comparison: Comparison, keys: Sequence[str] | None) -> dict[str, Kind]:
    """Returns the columns of these keys, or the default ones. Raises for one that can't be had."""
    kinds, what = (OF_MODELS, "models") if models(comparison) else (OF_ROUNDS, "rounds")
    if keys is None:
        return OF_MODELS if models(comparison) else {k: kinds[k] for k in _usual(comparison)}
    # Where every setting of a sweep failed, it isn't known what they would have been.
    scale, has_runs = scale_of(comparison), bool(runs_in(comparison)) or not comparison.entries
    given = {
        "clients": scale.clients or has_runs,
        "rounds": scale.rounds or has_runs,
        "uplink or downlink": scale.uplink or scale.downlink,
        "target": _has_target(comparison),
    }
    for key in keys:
        if key not in kinds:
            raise FedcountError(f"{what} have no column {key}; they have {', '.join(kinds)}")
        if missing := [need for need in kinds[key].needs if not given[need]]:
            flags = " and ".join(f"--{need.replace(' or ', ' or --')}" for need in missing)
            raise FedcountError(
                f"the column {key} needs {' and '.join(missing)} ({flags} in the command)"
            )
    return {key: kinds[key] for key in keys}


def table(comparison: Comparison, kinds: dict[str, Kind], unit: str | None) -> Table:
    """Returns a row for each entry, or for each setting of a sweep, with no title and no notes."""
    titles = _titles(kinds, scale_of(comparison), unit)
    columns = [Column(title, is_number=True) for title in titles]
    cells = {
        name: [kind.write(Cell(comparison, name, unit)) for kind in kinds.values()]
        for name in comparison.entries
    }
    sweep = swept(comparison)
    if not sweep.trials:
        return Table("", [Column("name"), *columns], [[name, *row] for name, row in cells.items()])
    listing = Table("", [*map(Column, sweep.keys), *columns])
    for trial in sweep.trials:
        settings = map(trials.text_of, trial.settings.values())
        listing.rows.append([*settings, *cells.get(trial.name, ["?"] * len(kinds))])
    return listing


def _titles(kinds: dict[str, Kind], scale: Scale, unit: str | None) -> Iterator[str]:
    """Yields the headings. A ratio is headed "ratio" alone only where that can't be mistaken."""
    before = dict(zip(kinds, ["name", *kinds], strict=False))
    beside_their_figure = [key for key, kind in kinds.items() if kind.ratio_of == before[key]]
    for key, kind in kinds.items():
        title = "ratio" if beside_their_figure == [key] else kind.title
        if key == "ratio" and before[key] != "both":
            title = "ratio of both"
        if key == "time" and not (scale.uplink and scale.downlink):
            title = "time up" if scale.uplink else "time down"
        if unit and kind.is_size:
            title = f"{title.replace('bytes', 'size')} ({unit})"
        yield title


def _usual(comparison: Comparison) -> list[str]:
    """Returns the default columns of rounds and runs, without any that would say nothing."""
    scale, has_runs = scale_of(comparison), bool(runs_in(comparison))
    sizes = [
        "down",
        *(["down_mean"] if _mean_differs(comparison, "down") else []),
        "up",
        *(["up_mean"] if _mean_differs(comparison, "up") else []),
    ]
    has_time = scale.uplink or scale.downlink
    if _has_target(comparison):
        return [*sizes, *(["time"] if has_time else []), *_TO_TARGET]
    rounds = [figures.one_round(value) for value in senders(comparison).values()]
    unpacked = rounds if scale.basis is Basis.BYTES else []
    wanted = {
        "packed_down": any(sent.down.packed_bytes != sent.down.bytes for sent in unpacked),
        "packed_up": any(sent.up.packed_bytes != sent.up.bytes for sent in unpacked),
        "secure": any(tensor.secure for sent in rounds for tensor in sent.up),
        "protocol": scale.clients and any(map(secure_protocol.applies_to, rounds)),
        "time": has_time,
        "server_per_round": scale.clients and not scale.rounds,
        "client_per_run": scale.rounds and not scale.clients,
        "clients_per_round": has_runs,
        "rounds": has_runs,
        "run": has_runs or (scale.clients and scale.rounds),
        "run_ratio": has_runs and not swept(comparison).limits,
    }
    return [*sizes, "both", "ratio", *(key for key, is_wanted in wanted.items() if is_wanted)]


def _has_target(comparison: Comparison) -> bool:
    scoring = asked_scoring(comparison)
    return scoring is not None and scoring.target is not None


def _mean_differs(comparison: Comparison, direction: Direction) -> bool:
    """Whether any run's mean is known, and reads differently from its heaviest client's round."""
    basis = scale_of(comparison).basis
    for run in runs_in(comparison).values():
        heaviest = figures.on_basis(figures.of_round(run), basis)[direction]
        mean = figures.mean(run, direction, basis)
        if mean.exact and units.size(mean.amount) != units.size(heaviest.amount):
            return True
    return False

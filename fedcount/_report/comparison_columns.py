"""The columns that a comparison's table can have. A new column is a new row."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from fedcount._comparing import figures, trials
from fedcount._comparing.comparison import Comparison, models, runs_in, scale_of, senders, swept
from fedcount._comparing.figures import Figure, Sender
from fedcount._core import secure_protocol, units
from fedcount._core.errors import FedcountError, WrongKindError, check_all, excerpt, suggestion
from fedcount._core.inventory import Inventory
from fedcount._core.payload import Direction
from fedcount._core.run import Run
from fedcount._core.traffic import Scale, Scope
from fedcount._report import amounts, payloads
from fedcount._report.table import Column, Table

_Need = Literal["clients", "rounds", "uplink or downlink"]


class _Cell(NamedTuple):
    """What a cell is made from. `value` and `first` are both models, or both send."""

    value: Any
    first: Any
    scale: Scale
    unit: str | None


class Kind(NamedTuple):
    """A column.

    Attributes:
      title: Its heading.
      write: Gives a cell's text.
      is_size: Whether the user's unit applies to it.
      scope: What it adds up, where that is more than one client's round.
      needs: What must be given for it. A run has its own clients and rounds.
      ratio_of: The column that it is the ratio of.
    """

    title: str
    write: Callable[[_Cell], str]
    is_size: bool = False
    scope: Scope | None = None
    needs: tuple[_Need, ...] = ()
    ratio_of: str | None = None


_NEEDS: dict[Scope | None, tuple[_Need, ...]] = {
    None: (),
    "server_per_round": ("clients",),
    "client_per_run": ("rounds",),
    "server_per_run": ("clients", "rounds"),
}


def _figure(
    value: Inventory | Sender, key: str, scope: Scope | None, scale: Scale
) -> Figure | None:
    if isinstance(value, Inventory):
        return figures.of_model(value)[key]
    found = figures.in_scope(value, scope, scale)
    return found[key] if found else None


def _size(title: str, key: str, scope: Scope | None = None) -> Kind:
    def write(cell: _Cell) -> str:
        return amounts.size(_figure(cell.value, key, scope, cell.scale), cell.unit)

    return Kind(title, write, is_size=True, scope=scope, needs=_NEEDS[scope])


def _ratio(title: str, of: str, key: str | None = None, scope: Scope | None = None) -> Kind:
    def write(cell: _Cell) -> str:
        own, first = (_figure(v, key or of, scope, cell.scale) for v in (cell.value, cell.first))
        return amounts.ratio(own, first)

    return Kind(title, write, scope=scope, needs=_NEEDS[scope], ratio_of=of)


def _elements(direction: str) -> Kind:
    def write(cell: _Cell) -> str:
        side = getattr(figures.one_round(cell.value), direction)
        return units.count(side.elements, not side.unspecified_tensors)

    return Kind(f"elements {direction}", write)


def _parameters_going(direction: Direction) -> Kind:
    def write(cell: _Cell) -> str:
        return units.count(*figures.parameters(cell.value, direction)[:2])

    return Kind(f"parameters {direction}", write)


def _wire(title: str, *directions: Direction) -> Kind:
    def write(cell: _Cell) -> str:
        return amounts.size(figures.wire(cell.value, *directions), cell.unit)

    return Kind(title, write, is_size=True)


def _whole_run_wire(cell: _Cell) -> str:
    return amounts.size(figures.whole_run_wire(cell.value, cell.scale), cell.unit)


def _clients_per_round(cell: _Cell) -> str:
    """Writes "10", or "2 of 20" where the clients are sampled."""
    counts = figures.clients_per_round(cell.value, cell.scale)
    if counts is None:
        return "?"
    text = " to ".join(map(units.count, dict.fromkeys(counts)))
    is_sampled = isinstance(cell.value, Run) and counts[0] < cell.value.clients
    return f"{text} of {cell.value.clients:,}" if is_sampled else text


def _extent(what: Literal["clients", "rounds"]) -> Kind:
    def write(cell: _Cell) -> str:
        return units.count(getattr(cell.value if isinstance(cell.value, Run) else cell.scale, what))

    return Kind(what, write, needs=(what,))


def _parameters(cell: _Cell) -> str:
    figure = figures.of_model(cell.value)["parameters"]
    return units.count(figure.amount, figure.exact)


def _secure_share(cell: _Cell) -> str:
    return payloads.secure_share(figures.one_round(cell.value).up)


def _protocol(cell: _Cell) -> str:
    sent, clients = figures.one_round(cell.value), cell.scale.clients
    if not secure_protocol.applies_to(sent):
        return "-"
    size = secure_protocol.estimated_bytes(sent, clients) if clients else None
    return amounts.size(None if size is None else Figure(size, exact=True), cell.unit)


def _time(cell: _Cell) -> str:
    sent = figures.one_round(cell.value)
    timed = {side: time for side, time in cell.scale.seconds(sent).items() if time is not None}
    return units.duration(sum(timed.values()), all(getattr(sent, side).exact for side in timed))


OF_ROUNDS = {
    "down": _size("down", "down"),
    "up": _size("up", "up"),
    "both": _size("both", "both"),
    "ratio": _ratio("ratio", "both"),
    "down_ratio": _ratio("down ratio", "down"),
    "up_ratio": _ratio("up ratio", "up"),
    "down_elements": _elements("down"),
    "up_elements": _elements("up"),
    "down_parameters": _parameters_going("down"),
    "up_parameters": _parameters_going("up"),
    "down_wire": _wire("serialized down", "down"),
    "up_wire": _wire("serialized up", "up"),
    "wire": _wire("serialized", "down", "up"),
    "packed_down": _size("packed down", "packed_down"),
    "packed_up": _size("packed up", "packed_up"),
    "packed_up_ratio": _ratio("packed up ratio", "packed_up"),
    "secure": Kind("secure", _secure_share),
    "protocol": Kind("est. protocol", _protocol, is_size=True, needs=("clients",)),
    "time": Kind("time", _time, needs=("uplink or downlink",)),
    "clients": _extent("clients"),
    "clients_per_round": Kind("clients a round", _clients_per_round, needs=("clients",)),
    "rounds": _extent("rounds"),
    "server_per_round": _size("all clients", "both", "server_per_round"),
    "client_per_run": _size("all rounds", "both", "client_per_run"),
    "run": _size("whole run", "both", "server_per_run"),
    "run_down": _size("whole run down", "down", "server_per_run"),
    "run_up": _size("whole run up", "up", "server_per_run"),
    "run_ratio": _ratio("whole run ratio", "run", "both", "server_per_run"),
    "run_packed": _size("whole run packed", "packed_both", "server_per_run"),
    "run_wire": Kind(
        "whole run serialized", _whole_run_wire, True, "server_per_run", _NEEDS["server_per_run"]
    ),
}
OF_MODELS = {
    "parameters": Kind("parameters", _parameters),
    "parameters_ratio": _ratio("parameters ratio", "parameters"),
    "bytes": _size("bytes", "bytes"),
    "bytes_ratio": _ratio("bytes ratio", "bytes"),
}


def parsed(columns: str | Iterable[str] | None) -> list[str] | None:
    """Takes a list of columns, or text with commas between them. The names always come first."""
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
    kinds, what = (OF_MODELS, "models") if models(comparison) else (OF_ROUNDS, "rounds")
    if keys is None:
        return OF_MODELS if models(comparison) else {k: kinds[k] for k in _usual(comparison)}
    # Where every setting of a sweep failed, it isn't known what they would have been.
    scale, has_runs = scale_of(comparison), bool(runs_in(comparison)) or not comparison.entries
    given = {
        "clients": scale.clients or has_runs,
        "rounds": scale.rounds or has_runs,
        "uplink or downlink": scale.uplink or scale.downlink,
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
    scale, first = scale_of(comparison), next(iter(comparison.entries.values()), None)
    columns = [Column(title, is_number=True) for title in _titles(kinds, scale, unit)]
    cells = {
        name: [kind.write(_Cell(value, first, scale, unit)) for kind in kinds.values()]
        for name, value in comparison.entries.items()
    }
    sweep = swept(comparison)
    if not sweep.trials:
        return Table("", [Column("name"), *columns], [[name, *row] for name, row in cells.items()])
    listing = Table("", [*map(Column, sweep.keys), *columns])
    outcome = ["fits"] if sweep.limits else ["result"] if comparison.errors else []
    listing.columns += map(Column, outcome)
    for trial in sweep.trials:
        word = "failed" if trial.error else {None: "ok", True: "yes", False: "no"}[trial.fits]
        row = [*map(trials.text_of, trial.settings.values())]
        row += cells.get(trial.name, ["?"] * len(kinds))
        listing.rows.append([*row, word] if outcome else row)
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
            title = f"{'size' if key == 'bytes' else title} ({unit})"
        yield title


def _usual(comparison: Comparison) -> list[str]:
    """Leaves out each column that would say nothing."""
    scale, has_runs = scale_of(comparison), bool(runs_in(comparison))
    rounds = [figures.one_round(value) for value in senders(comparison).values()]
    has_run = has_runs or (scale.clients and scale.rounds)
    wanted = {
        "packed_down": any(sent.down.packed_bytes != sent.down.bytes for sent in rounds),
        "packed_up": any(sent.up.packed_bytes != sent.up.bytes for sent in rounds),
        "secure": any(tensor.secure for sent in rounds for tensor in sent.up),
        "protocol": scale.clients and any(map(secure_protocol.applies_to, rounds)),
        "time": scale.uplink or scale.downlink,
        "server_per_round": scale.clients and not scale.rounds,
        "client_per_run": scale.rounds and not scale.clients,
        "clients_per_round": has_runs,
        "rounds": has_runs,
        "run": has_run,
        "run_packed": any(limit.key == "packed_both" for limit in swept(comparison).limits),
        "run_ratio": has_runs and not swept(comparison).limits,
    }
    return ["down", "up", "both", "ratio", *(key for key, is_wanted in wanted.items() if is_wanted)]

"""The columns that a comparison's table can have. A new column is a new row."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from fedcount._comparing import figures
from fedcount._comparing.comparison import Comparison, curves_of, scale_of
from fedcount._comparing.figures import Figure
from fedcount._comparing.scores.curves import Curve
from fedcount._core import secure_protocol, units
from fedcount._core.inventory import Inventory
from fedcount._core.payload import Direction
from fedcount._core.run import Run
from fedcount._core.tensor import Placement
from fedcount._core.traffic import Scale, Scope
from fedcount._report import amounts, payloads

_Need = Literal["clients", "rounds", "uplink or downlink", "target"]


class Cell(NamedTuple):
    """What a cell is made from: the entry of this name, and the user's unit."""

    comparison: Comparison
    name: str
    unit: str | None

    @property
    def value(self) -> Any:
        """The entry: an `Inventory` in a column of models, and else a `Payload` or a `Run`."""
        return self.comparison.entries[self.name]

    @property
    def baseline(self) -> "Cell":
        return self._replace(name=next(iter(self.comparison.entries)))

    @property
    def scale(self) -> Scale:
        return scale_of(self.comparison)

    @property
    def curve(self) -> Curve:
        return curves_of(self.comparison)[self.name]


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
    write: Callable[[Cell], str]
    is_size: bool = False
    scope: Scope | None = None
    needs: tuple[_Need, ...] = ()
    ratio_of: str | None = None

    @property
    def is_to_target(self) -> bool:
        return "target" in self.needs


_NEEDS: dict[Scope | None, tuple[_Need, ...]] = {
    None: (),
    "server_per_round": ("clients",),
    "client_per_run": ("rounds",),
    "server_per_run": ("clients", "rounds"),
}


def _figure(cell: Cell, key: str, scope: Scope | None) -> Figure | None:
    if isinstance(cell.value, Inventory):
        return figures.of_model(cell.value, cell.scale.basis)[key]
    found = figures.headline(cell.value, scope, cell.scale)
    return found[key] if found else None


def _size(title: str, key: str, scope: Scope | None = None) -> Kind:
    def write(cell: Cell) -> str:
        return amounts.size(_figure(cell, key, scope), cell.unit)

    return Kind(title, write, is_size=True, scope=scope, needs=_NEEDS[scope])


def _ratio(title: str, of: str, key: str | None = None, scope: Scope | None = None) -> Kind:
    def write(cell: Cell) -> str:
        own, first = (_figure(one, key or of, scope) for one in (cell, cell.baseline))
        return amounts.ratio(own, first)

    return Kind(title, write, scope=scope, needs=_NEEDS[scope], ratio_of=of)


def _elements(direction: str) -> Kind:
    def write(cell: Cell) -> str:
        side = getattr(figures.one_round(cell.value), direction)
        return units.count(side.elements, not side.unspecified_tensors)

    return Kind(f"elements {direction}", write)


def _parameters_going(direction: Direction) -> Kind:
    def write(cell: Cell) -> str:
        return units.count(*figures.parameters(cell.value, direction)[:2])

    return Kind(f"parameters {direction}", write)


def _wire(title: str, *directions: Direction) -> Kind:
    def write(cell: Cell) -> str:
        return amounts.size(figures.wire(cell.value, *directions), cell.unit)

    return Kind(title, write, is_size=True)


def _whole_run_wire(cell: Cell) -> str:
    return amounts.size(figures.whole_run_wire(cell.value, cell.scale), cell.unit)


def _clients_per_round(cell: Cell) -> str:
    """Writes "10", or "2 of 20" where the clients are sampled."""
    counts = figures.clients_per_round(cell.value, cell.scale)
    if counts is None:
        return "?"
    text = " to ".join(map(units.count, dict.fromkeys(counts)))
    is_sampled = isinstance(cell.value, Run) and counts[0] < cell.value.clients
    return f"{text} of {cell.value.clients:,}" if is_sampled else text


def _extent(what: Literal["clients", "rounds"]) -> Kind:
    def write(cell: Cell) -> str:
        return units.count(getattr(cell.value if isinstance(cell.value, Run) else cell.scale, what))

    return Kind(what, write, needs=(what,))


def _parameters(cell: Cell) -> str:
    figure = figures.of_model(cell.value)["parameters"]
    return units.count(figure.amount, figure.exact)


def _secure_share(cell: Cell) -> str:
    return payloads.secure_share(figures.one_round(cell.value).up)


def _protocol(cell: Cell) -> str:
    sent, clients = figures.one_round(cell.value), cell.scale.clients
    if not secure_protocol.applies_to(sent):
        return "-"
    size = secure_protocol.estimated_bytes(sent, clients) if clients else None
    return amounts.size(None if size is None else Figure(size, exact=True), cell.unit)


def _time(cell: Cell) -> str:
    sent, sizes = figures.one_round(cell.value), figures.of_round(cell.value)
    timed = {side: time for side, time in cell.scale.seconds(sent).items() if time is not None}
    return units.duration(sum(timed.values()), all(sizes[side].exact for side in timed))


def _mean(direction: Direction) -> Kind:
    def write(cell: Cell) -> str:
        return amounts.size(figures.mean(cell.value, direction, cell.scale.basis), cell.unit)

    return Kind(f"mean {direction}", write, is_size=True)


def _holds(title: str, placement: Placement) -> Kind:
    def write(cell: Cell) -> str:
        return amounts.size(figures.held(cell.value, placement), cell.unit)

    return Kind(title, write, is_size=True)


def _bits_per_parameter(cell: Cell) -> str:
    basis = cell.scale.basis
    bits = figures.bits_per_parameter(cell.value, cell.baseline.value, basis)
    return "?" if bits is None else amounts.decimal(bits, figures.mean(cell.value, "up", basis))


def _rounds_to_target(cell: Cell) -> str:
    curve = cell.curve
    if curve.reached:
        return units.count(curve.reached.round)
    return f"> {curve.points[-1].round:,}" if curve.is_cut_short else "never"


def _run_to_target(cell: Cell) -> str:
    if cell.curve.reached or cell.curve.is_cut_short:
        return amounts.size(cell.curve.cost, cell.unit)
    return "never"


def _run_to_target_ratio(cell: Cell) -> str:
    own, first = cell.curve, cell.baseline.curve
    return amounts.ratio(own.cost, first.cost) if own.reached and first.reached else "-"


OF_ROUNDS = {
    "down": _size("down", "down"),
    "up": _size("up", "up"),
    "both": _size("both", "both"),
    "ratio": _ratio("ratio", "both"),
    "down_ratio": _ratio("down ratio", "down"),
    "up_ratio": _ratio("up ratio", "up"),
    "down_mean": _mean("down"),
    "up_mean": _mean("up"),
    "bits_per_parameter": Kind("bits per parameter", _bits_per_parameter),
    "server_holds": _holds("server holds", "server"),
    "client_holds": _holds("client holds", "clients"),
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
    "rounds_to_target": Kind("rounds to target", _rounds_to_target, needs=("target",)),
    "run_to_target": Kind("bytes to target", _run_to_target, is_size=True, needs=("target",)),
    "run_to_target_ratio": Kind(
        "ratio to target", _run_to_target_ratio, needs=("target",), ratio_of="run_to_target"
    ),
}
OF_MODELS = {
    "parameters": Kind("parameters", _parameters),
    "parameters_ratio": _ratio("parameters ratio", "parameters"),
    "bytes": _size("bytes", "bytes"),
    "bytes_ratio": _ratio("bytes ratio", "bytes"),
}

"""From one client's round to the server's traffic, the run's total, and time."""

import dataclasses
from fractions import Fraction
from typing import Any, Literal, get_args

from fedcount._core import quantities, secure_protocol
from fedcount._core.basis import Basis
from fedcount._core.errors import FedcountError, WrongKindError, naming, type_name
from fedcount._core.payload import Payload
from fedcount._core.tensor import as_count

# From the narrowest to the widest.
Scope = Literal["server_per_round", "client_per_run", "server_per_run"]
SCOPES: tuple[Scope, ...] = get_args(Scope)
_MOST_CLIENTS_OR_ROUNDS = 10**18


@dataclasses.dataclass(frozen=True)
class Scale:
    """How many clients take part in how many rounds. Links are in bytes a second."""

    clients: int | None = None
    rounds: int | None = None
    downlink: Fraction | None = None
    uplink: Fraction | None = None
    basis: Basis = Basis.BYTES

    @classmethod
    def of(
        cls,
        *,
        clients: object = None,
        rounds: object = None,
        uplink: object = None,
        downlink: object = None,
        packed: object = False,
        dashes: str = "",
    ) -> "Scale":
        """Checks the options as users give them. `dashes` is "--" for a command's messages."""
        if not isinstance(packed, bool):
            raise WrongKindError(f"packed must be True or False, not {type_name(packed)}")
        return cls(
            _count("clients", clients),
            _count("rounds", rounds),
            _rate(f"{dashes}downlink", downlink),
            _rate(f"{dashes}uplink", uplink),
            Basis.of_flag(packed),
        )

    def for_round(self, payload: Payload) -> "Scale":
        """Returns it with the basis that `payload` needs, which a declared width makes packed."""
        basis = Basis.of([payload.down, payload.up], self.basis is Basis.PACKED)
        return dataclasses.replace(self, basis=basis)

    def scopes(self) -> dict[Scope, int]:
        """Returns each total that was asked for, with its multiple of one client's round."""
        scopes: dict[Scope, int] = {}
        if self.clients:
            scopes["server_per_round"] = self.clients
        if self.rounds:
            scopes["client_per_run"] = self.rounds
        if self.clients and self.rounds:
            scopes["server_per_run"] = self.clients * self.rounds
        return scopes

    def seconds(self, payload: Payload) -> dict[str, float | None]:
        """Returns one client's transfer time in a round, where the link is known."""
        links = {"down": (payload.down, self.downlink), "up": (payload.up, self.uplink)}
        basis = self.for_round(payload).basis
        return {
            direction: float(basis.total(tensors) / link) if link else None
            for direction, (tensors, link) in links.items()
        }

    def to_dict(self, payload: Payload) -> dict[str, Any]:
        """Returns the "traffic" entry of a payload's JSON, if any was asked for."""
        basis = self.for_round(payload).basis
        down, up = basis.total(payload.down), basis.total(payload.up)
        figures: dict[str, Any] = {
            scope: {"down": down * times, "up": up * times}
            for scope, times in self.scopes().items()
        }
        if self.downlink or self.uplink:
            figures["client_seconds_per_round"] = self.seconds(payload)
        if self.clients and secure_protocol.applies_to(payload):
            figures["secure_protocol_bytes"] = secure_protocol.estimated_bytes(
                payload, self.clients
            )
        if not figures:
            return {}
        return {
            "traffic": {
                "clients": self.clients,
                "rounds": self.rounds,
                "basis": basis.value,
                "exact": payload.down.exact and payload.up.exact,
                **figures,
            }
        }


def _count(name: str, value: object) -> int | None:
    if value is None:
        return None
    number = as_count(name, value)
    if not 1 <= number <= _MOST_CLIENTS_OR_ROUNDS:
        raise FedcountError(f"{name} must be from 1 to {_MOST_CLIENTS_OR_ROUNDS:,}")
    return number


def _rate(name: str, text: object) -> Fraction | None:
    if text is None:
        return None
    if not isinstance(text, str):
        raise WrongKindError(
            f'{name} must be text with its unit, such as "10Mbit/s", not {type_name(text)}'
        )
    with naming(name):
        return quantities.parse_rate(text)


@dataclasses.dataclass(frozen=True, repr=False)
class ScaledPayload(Payload):
    """A round whose tables and JSON also give the traffic of its `scale`."""

    scale: Scale = dataclasses.field(kw_only=True)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | self.scale.to_dict(self)


def scaled(payload: Payload, scale: Scale) -> Payload:
    """Returns `payload` with `scale` in place of any that it had, unless `scale` says nothing."""
    if scale == Scale():
        return payload
    fields = {field.name: getattr(payload, field.name) for field in dataclasses.fields(Payload)}
    return ScaledPayload(**fields, scale=scale)


def scale_of(payload: Payload) -> Scale:
    """Returns the scale that a round's tables use."""
    return (payload.scale if isinstance(payload, ScaledPayload) else Scale()).for_round(payload)

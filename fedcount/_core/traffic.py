"""From one client's round to the server's traffic, the run's total, and time."""

import dataclasses
from fractions import Fraction
from typing import Any, Literal, get_args

from fedcount._core import secure_protocol
from fedcount._core.basis import Basis
from fedcount._core.payload import Payload

# From the narrowest to the widest.
Scope = Literal["server_per_round", "client_per_run", "server_per_run"]
SCOPES: tuple[Scope, ...] = get_args(Scope)


@dataclasses.dataclass(frozen=True)
class Scale:
    """How many clients take part in how many rounds. Links are in bytes a second."""

    clients: int | None = None
    rounds: int | None = None
    downlink: Fraction | None = None
    uplink: Fraction | None = None
    basis: Basis = Basis.BYTES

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
        return {
            direction: float(self.basis.total(tensors) / link) if link else None
            for direction, (tensors, link) in links.items()
        }

    def to_dict(self, payload: Payload) -> dict[str, Any]:
        """Returns the "traffic" entry of a payload's JSON, if any was asked for."""
        down = self.basis.total(payload.down)
        up = self.basis.total(payload.up)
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
                "basis": self.basis.value,
                "exact": payload.down.exact and payload.up.exact,
                **figures,
            }
        }

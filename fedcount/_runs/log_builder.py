"""Builds a `MessageLog` from events."""

import bisect
import collections
import functools
from collections.abc import Iterator

from fedcount._core import units
from fedcount._core.errors import FedcountError
from fedcount._core.grounds import ClientsFrom
from fedcount._core.inventory import Inventory
from fedcount._core.tensor import Placement, Tensor
from fedcount._runs import events
from fedcount._runs.message_log import LoggedMessage, MessageLog
from fedcount._runs.rounds import Doubt

_DOUBTS: dict[Doubt, str] = {
    "inferred": (
        "the app doesn't number its rounds, so a new one is taken to start where a type of message"
        " comes again; to say otherwise, give each Message its round as `group_id`"
    ),
    "lumped": (
        "the app's last messages name no round, so they all count in the round before them; if they"
        " are further rounds, give each Message its round as `group_id`"
    ),
}


class LogBuilder:
    def __init__(self) -> None:
        self.end: events.End | None = None
        self._clients = 0
        self._clients_from: ClientsFrom | None = None
        self._plans: list[int] = []
        self._starts: list[int] = []
        self._doubt: Doubt | None = None
        self._contents: list[tuple[Inventory, events.Meaning]] = []
        self._downs: list[events.Down] = []
        self._ups: dict[int, events.Up] = {}
        self._warned: list[str] = []
        self._notes: list[events.Noted] = []

    @property
    def round(self) -> int:
        return len(self._starts)

    @property
    def messages(self) -> int:
        return len(self._downs) + len(self._ups)

    def add(self, event: events.Event) -> None:
        match event:
            case events.ClientsMet():
                self._clients = event.clients
            case events.ClientsChosen():
                self._clients_from = event.source
            case events.Planned():
                self._plans.append(event.rounds)
            case events.RoundsFound():
                self._starts[max(event.rounds - 1, 0) :] = event.last
                self._starts[:1] = event.first
                self._doubt = event.doubt
            case events.Content():
                self._contents.append((Inventory(event.tensors()), events.Meaning(*event.meaning)))
            case events.Down():
                self._downs.append(event)
            case events.Up():
                self._ups[event.exchange] = event
            case events.Warned():
                self._warned.append(event.text)
            case events.Noted():
                self._notes.append(event)
            case _:
                self.end = event

    def log(self, *, awaits_replies: bool = False) -> MessageLog:
        """With `awaits_replies`, a reply that hasn't come is logged with an unknown size."""
        if isinstance(self.end, events.Refused):
            raise FedcountError(self.end.message)
        messages = sorted(
            self._messages(awaits_replies), key=lambda sent: (sent.round, sent.client)
        )
        end, last = self.end, messages[-1].round if messages else 0
        return MessageLog(
            tuple(messages),
            self._clients,
            stopped=end if isinstance(end, events.Stopped) else None,
            failure=end._replace(round=last) if isinstance(end, events.Failed) else None,
            warnings=(*self._warnings(awaits_replies), *self._warned),
            notes=tuple(self._notes),
            plans=tuple(self._plans),
            clients_from=self._clients_from,
        )

    def _messages(self, awaits_replies: bool) -> Iterator[LoggedMessage]:
        phases: collections.Counter[tuple[int, int]] = collections.Counter()
        for exchange, down in enumerate(self._downs):
            number, name = bisect.bisect_right(self._starts, down.batch), down.message_type
            phases[number, down.client] += 1
            logged = functools.partial(
                LoggedMessage, number, down.client, phases[number, down.client]
            )
            up = self._ups.get(exchange)
            if up and not up.was_received:
                yield logged("down", name, _unknown(name, "server"))
            else:
                tensors, meaning = self._contents[down.content]
                is_sent = not (isinstance(self.end, events.Stopped) and number >= self.end.round)
                yield logged("down", name, tensors, down.wire_bytes, (), meaning, is_sent=is_sent)
            if up and up.error is None:
                tensors, meaning = self._contents[up.content]
                yield logged(
                    "up", name, tensors, up.wire_bytes, up.unchanged, meaning, up.spared_bytes
                )
            elif up or awaits_replies:
                yield logged("up", name, _unknown(name, "clients"))

    def _warnings(self, awaits_replies: bool) -> Iterator[str]:
        if self._doubt:
            yield _DOUBTS[self._doubt]
        if errors := [up.error for up in self._ups.values() if up.error is not None]:
            yield (
                f"{units.plural(len(errors), 'message')} got an error for a reply, so what the"
                f" client would have sent is unknown; the first says {errors[0]}"
            )
        if lost := sum(not up.was_received for up in self._ups.values()):
            yield (
                f"{units.plural(lost, 'message')} may have reached no client, so what went down is"
                " a lower bound"
            )
        if awaits_replies and (missing := len(self._downs) - len(self._ups)):
            yield (
                f"the server has pulled no reply to {units.plural(missing, 'message')}, so what"
                " went up is a lower bound"
            )


@functools.lru_cache(maxsize=256)
def _unknown(message_type: str, sender: Placement) -> Inventory:
    """Returns what stands for a message of which not even the tensors' names are known."""
    return Inventory([Tensor(f"{message_type}/*", None, "uint8", placement=sender, role="state")])

"""Builds a `MessageLog` from events."""

import bisect
import collections

from fedcount._core import units
from fedcount._core.errors import FedcountError
from fedcount._core.inventory import Inventory
from fedcount._core.tensor import Tensor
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
        messages = []
        phases: collections.Counter[tuple[int, int]] = collections.Counter()
        missing = 0
        for exchange, down in enumerate(self._downs):
            place = bisect.bisect_right(self._starts, down.batch), down.client
            phases[place] += 1
            name, at = down.message_type, (*place, phases[place])
            tensors, meaning = self._contents[down.content]
            messages.append(LoggedMessage(*at, "down", name, tensors, down.wire_bytes, (), meaning))
            if up := self._ups.get(exchange):
                tensors, meaning = self._contents[up.content]
                messages.append(
                    LoggedMessage(*at, "up", name, tensors, up.wire_bytes, up.unchanged, meaning)
                )
            elif awaits_replies:
                missing += 1
                unknown = Tensor(f"{name}/*", None, "uint8", placement="clients", role="state")
                messages.append(LoggedMessage(*at, "up", name, Inventory([unknown])))
        messages.sort(key=lambda sent: (sent.round, sent.client))
        end, last = self.end, messages[-1].round if messages else 0
        return MessageLog(
            tuple(messages),
            self._clients,
            stopped=end if isinstance(end, events.Stopped) else None,
            failure=end._replace(round=last) if isinstance(end, events.Failed) else None,
            warnings=(*self._warnings(missing), *self._warned),
            notes=tuple(self._notes),
        )

    def _warnings(self, missing: int) -> tuple[str, ...]:
        warnings = [_DOUBTS[self._doubt]] if self._doubt else []
        if errors := [up.error for up in self._ups.values() if up.error is not None]:
            warnings.append(
                f"{units.plural(len(errors), 'message')} got an error for a reply, which"
                f" holds no tensor; the first says {errors[0]}"
            )
        if missing:
            warnings.append(
                f"the server has pulled no reply to {units.plural(missing, 'message')}, so what"
                " went up is a lower bound"
            )
        return tuple(warnings)

"""Builds a `MessageLog` from events."""

import bisect
import collections
import functools
import math
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from fedcount._core import units
from fedcount._core.errors import FedcountError
from fedcount._core.inventory import Inventory
from fedcount._core.provenance import ClientsFrom, Scores
from fedcount._core.tensor import Placement, Tensor
from fedcount._runs import events
from fedcount._runs.message_log import LoggedMessage, MessageLog
from fedcount._runs.prediction_events import Note, Verdict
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


class _Content(NamedTuple):
    tensors: Inventory
    meaning: events.Meaning
    verdict: Verdict


class LogBuilder:
    """Takes the events of one run of a program, in order."""

    def __init__(self) -> None:
        self.end: events.End | None = None
        self._clients = 0
        self._clients_from: ClientsFrom | None = None
        self._plans: list[int] = []
        self._starts: list[int] = []
        self._doubt: Doubt | None = None
        self._contents: list[_Content] = []
        self._downs: list[events.Down] = []
        self._ups: dict[int, events.Up] = {}
        self._sent: list[events.Sent] = []
        self._names: dict[str, list[Hashable]] = {"round": [], "client": []}
        self._scores: dict[Hashable, Scores] = {}
        self._warned: list[str] = []
        self._notes: list[Note] = []

    @property
    def round(self) -> int:
        return len(self._starts) or len(self._names["round"])

    @property
    def messages(self) -> int:
        return len(self._downs) + len(self._ups) + len(self._sent)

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
                meaning, verdict = events.Meaning(*event.meaning), Verdict.decoded(event.verdict)
                self._contents.append(_Content(Inventory(event.tensors()), meaning, verdict))
            case events.Down():
                self._downs.append(event)
            case events.Up():
                self._ups[event.exchange] = event
            case events.Sent():
                self._sent.append(event)
            case events.Named():
                self._names[event.what].append(event.label)
            case events.Scored():
                values = tuple((name, float(n)) for name, n in event.values if math.isfinite(n))
                key = object() if event.key is None else event.key
                self._scores[key] = Scores(event.round, values)
            case events.Warned():
                self._warned.append(event.text)
            case events.Finished() | events.Stopped() | events.Failed() | events.Refused():
                self.end = event
            case _:
                self._notes.append(event)

    def log(self, *, awaits_replies: bool = False) -> MessageLog:
        """Returns the log so far. With `awaits_replies`, a missing reply has an unknown size."""
        if isinstance(self.end, events.Refused):
            raise FedcountError(self.end.message)
        messages = [*self._exchanged(awaits_replies), *self._metered()]
        messages.sort(key=lambda sent: (sent.round, sent.client))
        end, last = self.end, messages[-1].round if messages else 0
        return MessageLog(
            tuple(messages),
            self._clients
            or 1 + max((sent.client for sent in messages if sent.is_sent), default=-1),
            stopped=end if isinstance(end, events.Stopped) else None,
            failure=end._replace(round=last) if isinstance(end, events.Failed) else None,
            warnings=(*self._warnings(awaits_replies), *self._warned),
            notes=tuple(self._notes),
            plans=tuple(self._plans),
            clients_from=self._clients_from,
            rounds=self.round,
            metered=bool(self._sent),
            client_names=tuple(self._names["client"]),
            round_names=tuple(self._names["round"]),
            scores=tuple(self._scores.values()),
        )

    def _is_sent(self, round_number: int) -> bool:
        return not (isinstance(self.end, events.Stopped) and round_number >= self.end.round)

    def _metered(self) -> Iterator[LoggedMessage]:
        """Yields a `Meter`'s messages. A download after an upload opens a phase."""
        latest: dict[tuple[int, int], LoggedMessage] = {}
        for number, client, direction, name, content in self._sent:
            phase, order = 1, 0
            if before := latest.get((number, client)):
                phase = before.phase + ((before.direction, direction) == ("up", "down"))
                order = before.order + 1 if before.direction == direction else 0
            tensors, _, verdict = self._contents[content]
            sent = LoggedMessage(
                *(number, client, phase, direction, name, tensors),
                is_sent=self._is_sent(number),
                order=order,
                verdict=verdict,
            )
            latest[number, client] = sent
            yield sent

    def _exchanged(self, awaits_replies: bool) -> Iterator[LoggedMessage]:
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
                tensors, meaning, verdict = self._contents[down.content]
                facts = down.wire_bytes, (), meaning
                is_sent = self._is_sent(number)
                yield logged("down", name, tensors, *facts, is_sent=is_sent, verdict=verdict)
            if up and up.error is None:
                tensors, meaning, verdict = self._contents[up.content]
                of_reply = up.wire_bytes, up.unchanged, meaning, up.spared_bytes
                yield logged("up", name, tensors, *of_reply, verdict=verdict)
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

"""Takes the marks off what is sent, so that it can be counted, and puts them on what arrives."""

import copy
import json
import sys
from typing import Any

from fedcount._no_data import marks
from fedcount._no_data.state import STATE, TEXT_MARK, VERDICT, NeedsDataError
from fedcount._no_data.unknown import Number, is_unknown, plain
from fedcount._rehearsal.flower.without_data import arrays, clients, values


class Marks:
    """What travels beside a message.

    Attributes:
      contents: The mark of each piece of bytes, by its hash.
      tables: For each record or dict, its own name and its entries with their marks. An array's
        entry holds only the key under which it travels.
      fields: The marked fields of an Ins or a Res.
      sizes: For each path whose size is unknown, the app's line that made it so.
    """

    def __init__(self) -> None:
        self.contents: dict[int | str, Any] = {}
        self.tables: dict[str, tuple[str, dict[str, Any]]] = {}
        self.fields: dict[str, Any] = {}
        self.sizes: dict[str, str] = {}

    def take(self, path: str, value: Any, *names: str) -> None:
        for one in filter(is_unknown, marks.found_in([*names, value])):
            self.sizes.setdefault(path, one._line)
        for data in value if isinstance(value, list) else [value]:
            if type(data) in (bytes, str) and hash(data) in STATE.contents:
                self.contents[hash(data)] = STATE.contents[hash(data)]

    def take_table(self, name: str, table: Any) -> tuple[str, dict[str, Any]]:
        """Returns a plain name and plain entries for a record or a dict."""
        label = f"{TEXT_MARK}{len(self.tables)}" if is_unknown(name) else name
        plains: dict[str, Any] = {}
        _, entries = self.tables[label] = name, dict[str, Any]()
        is_record, in_metrics = hasattr(table, "count_bytes"), "Metric" in type(table).__name__
        for at, (key, given) in enumerate(
            (table if is_record else arrays.known_keys(table)).items()
        ):
            start = key.partition(TEXT_MARK)[0] if TEXT_MARK in str(key) else ""
            path = f"{start}{TEXT_MARK}{at}" if is_unknown(key) else key
            if hasattr(given, "stype"):
                self.take(f"{label}/{path}", given.data, name, key)
                plains[path], entries[key] = given, path
            else:
                value = values.sendable(key, given, in_metrics=in_metrics)
                self.take(f"{label}/{path}", value, name, key)
                plains[path] = marks.plain_nest(value)
                entries[key] = value, STATE.changed.get(value)
        return label, plains

    def verdict(self, receiver: Any) -> dict[str, int]:
        """Returns an entry that tells the parent what is unknown about the message, if anything."""
        chosen = clients.line_of_choice(receiver)
        told = json.dumps({"sizes": self.sizes, "chosen": chosen})
        return {VERDICT + told: 0} if chosen or self.sizes else {}


def sending(sent: Any, to: Any = None) -> tuple[Any, Marks | None]:
    """Returns a copy of a Message, an Ins or a Res that holds only plain values, and its marks."""
    if is_unknown(sent):
        raise NeedsDataError("the data decides which messages are sent")
    is_message = hasattr(sent, "has_content")
    if not STATE.has_marks or (is_message and not sent.has_content()):
        return sent, None
    outgoing, found = copy.copy(sent), Marks()
    if is_message:
        to, sent.metadata.dst_node_id = sent.metadata.dst_node_id, plain(sent.metadata.dst_node_id)
        records = {}
        for name, record in sent.content.items():
            label, entries = found.take_table(name, record)
            records[label] = type(record)(entries)
        if verdict := found.verdict(to):
            records["fedcount"] = sys.modules["flwr.app"].ConfigRecord(verdict)
        outgoing.content = type(sent.content)(records)
        return outgoing, found
    values.conform_fields(outgoing)
    fields = vars(outgoing)
    found.fields = {name: one for name, one in fields.items() if isinstance(one, Number)}
    for at, data in enumerate(getattr(fields.get("parameters"), "tensors", ())):
        found.take(f"parameters/{at}", data)
    tables = dict(found.take_table(*pair) for pair in fields.items() if isinstance(pair[1], dict))
    verdict = found.verdict(to)
    fields.update(marks.plain_nest(found.fields) | {k: v | verdict for k, v in tables.items()})
    return outgoing, found


def receiving(received: Any, found: Marks | None) -> None:
    """Puts the marks back on the receiver's copy of what `sending` returned."""
    if found is None:
        return
    STATE.has_marks = True
    STATE.contents.update(found.contents)
    is_message = hasattr(received, "has_content")
    plains = dict(received.content) if is_message else dict(vars(received))
    tables = {}
    for label, (name, entries) in found.tables.items():
        tables[name] = table = type(plains[label])()
        for key, entry in entries.items():
            value, stand_in = (plains[label][entry], None) if isinstance(entry, str) else entry
            table[key] = copy.copy(value) if isinstance(value, list) else value
            if stand_in is not None:
                STATE.change(table[key], stand_in)
    if is_message:
        received.content = type(received.content)(tables)
    else:
        vars(received).update(found.fields | tables)

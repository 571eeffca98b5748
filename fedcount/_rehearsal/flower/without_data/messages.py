"""Takes the marks off what is sent, so that it can be counted, and puts them on what arrives."""

import copy
from typing import Any

from fedcount._no_data import marks, verdicts
from fedcount._no_data.ledger import LEDGER
from fedcount._no_data.made_up import Number, plain
from fedcount._no_data.unknown import TEXT_MARK, NeedsDataError, is_unknown
from fedcount._rehearsal.flower.without_data import arrays, clients, values
from fedcount._runs.prediction_events import UnknownSize, Verdict


class Marks:
    """What travels beside a message.

    Attributes:
      contents: The mark of each piece of bytes, by its hash.
      tables: For each record or dict, its own name and its entries with their marks. An array's
        entry holds only the key under which it travels.
      fields: The marked fields of an Ins or a Res.
      verdict: What is unknown about the message.
    """

    def __init__(self) -> None:
        self.contents: dict[int, Any] = {}
        self.tables: dict[str, tuple[str, dict[str, Any]]] = {}
        self.fields: dict[str, Any] = {}
        self.verdict = Verdict()
        self._sizes: dict[str, UnknownSize] = {}

    def take(self, path: str, value: Any, *names: str) -> None:
        for one in filter(is_unknown, marks.found_in([*names, value])):
            self._sizes.setdefault(path, verdicts.unknown_size(path, one))
        for data in value if isinstance(value, list) else [value]:
            if type(data) in (bytes, str) and hash(data) in LEDGER.contents:
                self.contents[hash(data)] = LEDGER.contents[hash(data)]

    def take_table(self, name: str, table: Any, prefix: str = "") -> tuple[str, dict[str, Any]]:
        """Returns a plain name and plain entries for a record or a dict. Its path has `prefix`."""
        label = f"{TEXT_MARK}{len(self.tables)}" if is_unknown(name) else name
        plains: dict[str, Any] = {}
        _, entries = self.tables[label] = name, dict[str, Any]()
        is_record = hasattr(table, "count_bytes")
        for at, (key, given) in enumerate(
            (table if is_record else arrays.known_keys(table)).items()
        ):
            start = key.partition(TEXT_MARK)[0] if TEXT_MARK in str(key) else ""
            path = f"{start}{TEXT_MARK}{at}" if is_unknown(key) else key
            if hasattr(given, "stype"):
                self.take(f"{prefix}{label}/{path}", given.data, name, key)
                plains[path], entries[key] = given, path
            else:
                value = values.sendable(given, table if is_record else None)
                self.take(f"{prefix}{label}/{path}", value, name, key)
                plains[path] = marks.plain_nest(value)
                entries[key] = value, LEDGER.stand_ins.get(value)
        return label, plains

    def conclude(self, receiver: Any) -> None:
        self.verdict = Verdict(tuple(self._sizes.values()), clients.line_of_choice(receiver))


def sending(sent: Any, to: Any = None) -> tuple[Any, Marks | None]:
    """Returns a copy of a Message, an Ins or a Res that holds only plain values, and its marks."""
    if is_unknown(sent):
        raise NeedsDataError("the data decides which messages are sent")
    is_message = hasattr(sent, "has_content")
    if not LEDGER.has_marks or (is_message and not sent.has_content()):
        return sent, None
    found = Marks()
    if is_message:
        return _plain_message(sent, found), found
    if clients.is_flowers(sent):
        return _plain_instruction(sent, to, found), found
    # An old release's simulation passes on any object.
    if unknowns := list(filter(is_unknown, marks.found_in(sent, fields=True))):
        found.take("", unknowns)
    found.conclude(to)
    return sent, found


def _plain_message(sent: Any, found: Marks) -> Any:
    outgoing, records, node = copy.copy(sent), {}, sent.metadata.dst_node_id
    sent.metadata.dst_node_id = plain(node)
    for name, record in sent.content.items():
        label, entries = found.take_table(name, record)
        records[label] = type(record)(entries)
    found.conclude(node)
    outgoing.content = type(sent.content)(records)
    return outgoing


def _plain_instruction(sent: Any, to: Any, found: Marks) -> Any:
    """Returns a copy of an Ins or a Res with plain values, and adds its marks to `found`.

    Its tensors' paths start with the name of its class, as "fitres.metrics" does.
    """
    outgoing, prefix = copy.copy(sent), f"{clients.flowers_classes(sent)[0].__name__.lower()}."
    values.conform_fields(outgoing)
    fields = vars(outgoing)
    found.fields = {name: one for name, one in fields.items() if isinstance(one, Number)}
    for at, encoded in enumerate(getattr(fields.get("parameters"), "tensors", ())):
        found.take(f"{prefix}parameters/{at}", encoded)
    for name, value in list(fields.items()):
        if isinstance(value, dict):
            fields[name] = found.take_table(name, value, prefix)[1]
        elif name != "parameters" or not clients.is_flowers(value):
            found.take(f"{prefix}{name}", value)
    found.conclude(to)
    fields.update(marks.plain_nest(found.fields))
    return outgoing


def receiving(received: Any, found: Marks | None) -> None:
    """Puts the marks back on the receiver's copy of what `sending` returned."""
    if found is None:
        return
    LEDGER.has_marks = True
    LEDGER.contents.update(found.contents)
    is_message = hasattr(received, "has_content")
    if not clients.is_flowers(received):
        marks.mark(list(marks.leaves(received)), wholes=False)
        return
    plains = dict(received.content) if is_message else dict(vars(received))
    tables = {}
    for label, (name, entries) in found.tables.items():
        tables[name] = table = type(plains[label])()
        for key, entry in entries.items():
            value, stand_in = (plains[label][entry], None) if isinstance(entry, str) else entry
            table[key] = copy.copy(value) if isinstance(value, list) else value
            if stand_in is not None:
                LEDGER.replace(table[key], stand_in)
    if is_message:
        received.content = type(received.content)(tables)
    else:
        vars(received).update(found.fields | tables)

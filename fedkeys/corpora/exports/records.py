"""JSON that is a table, in any of the usual shapes."""

from itertools import chain
from typing import Any

from fedkeys.corpora.exports.json_text import objects, string
from fedkeys.corpora.exports.log import Log, Unrecognised
from fedkeys.corpora.exports.table import Columns, NoTable, read_table

LOOSE_JSON = "JSON lists"
"""A shape so common that, among the many files of an account's archive, it means nothing."""
_USUAL_WRAPPERS = {"messages", "data", "rows", "records", "items", "results"}
_NAME_KEYS = ("name", "username", "screen_name", "nickname", "id")
_MOST_KEYS = 1_000


def read_records(format: str, value: Any, columns: Columns) -> Log:
    """Find the table in a JSON value, and read it."""
    if isinstance(value, list):
        return _read_list(format, value, columns)
    if not isinstance(value, dict):
        raise Unrecognised("It is JSON, but holds no messages.")
    lists = {key: each for key, each in value.items() if isinstance(each, list) and each}
    if {"columns", "data"} <= lists.keys():
        return _read_list(format, [value["columns"], *value["data"]], columns)
    if columns.fit(list(value)):
        return _read_list(format, _by_column(value), columns)
    tables = [key for key, each in lists.items() if columns.fit(_keys(objects(each)))]
    if tables:
        format = format if _USUAL_WRAPPERS.intersection(map(str.lower, tables)) else LOOSE_JSON
        return _read_list(format, [record for key in tables for record in lists[key]], columns)
    if lists and all(isinstance(each, list) and all(type(text) is str for text in each) for each in value.values()):
        log = Log(LOOSE_JSON)
        for person, texts in lists.items():
            for text in texts:
                log.add(person, text)
        return log
    return _read_list(format, max(map(objects, lists.values()), key=len, default=[]), columns)


def _read_list(format: str, items: list[Any], columns: Columns) -> Log:
    items = [item for item in items if item is not None]
    if items and all(isinstance(item, list) for item in items):
        if all(objects(item) == item for item in items):
            return _read_list(format, list(chain.from_iterable(items)), columns)
        return read_table(format, ([_cell(value) for value in item] for item in items), columns)
    if not objects(items):
        raise Unrecognised("It is JSON, but holds no messages with their senders.")
    records = []
    for at, item in enumerate(items, 1):
        if not isinstance(item, dict):
            raise NoTable(f"Record {at} isn't an object, as the others are.")
        records += _messages_in(item, columns)
    header = _keys(records)
    if len(header) > _MOST_KEYS:
        raise NoTable(f"Its records have over {_MOST_KEYS:,} different keys, so they aren't a table.")
    for key in [header[at] for at in columns.candidates(header)[1]]:
        if any(record.get(key) and isinstance(record[key], list | dict) for record in records):
            raise NoTable(f"Its {key!r} isn't always text. Give each message a record of its own.")
    rows = ([_cell(record.get(key)) for key in header] for record in records)
    return read_table(format, chain([header], rows), columns)


def _messages_in(item: dict[str, Any], columns: Columns) -> list[dict[str, Any]]:
    """Give a record with its keys in one spelling, or the messages of one that is a whole conversation."""
    record = {key.strip().casefold(): value for key, value in item.items()}
    for key in ("messages", "conversation"):
        if isinstance(record.get(key), list) and objects(record[key]) == record[key]:
            inner = [message for each in record.pop(key) for message in _messages_in(each, columns)]
            return inner if columns.fit(_keys(inner)) else [record | message for message in inner]
    return [record]


def _by_column(table: dict[str, Any]) -> list[dict[str, Any]]:
    """Give the records of a table as pandas writes it, with a list or an object for each column."""
    labelled: dict[str, Any] = {
        name: dict(enumerate(each)) if isinstance(each, list) else each for name, each in table.items()
    }
    has_lists = any(isinstance(each, list) for each in table.values())
    if any(map(objects, table.values())) or not (has_lists or all(isinstance(each, dict) for each in table.values())):
        return [table]
    return [
        {name: each.get(label) if isinstance(each, dict) else each for name, each in labelled.items()}
        for label in _keys(objects(list(labelled.values())))
    ]


def _cell(value: Any) -> str:
    if isinstance(value, dict):  # a sender, with their details
        value = next((value[key] for key in _NAME_KEYS if value.get(key) is not None), None)
    return str(value).lower() if isinstance(value, bool) else string(value)


def _keys(items: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(items)))

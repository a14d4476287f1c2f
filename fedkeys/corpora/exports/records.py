"""JSON that is a table, in any of the usual shapes."""

from collections.abc import Iterator
from itertools import chain, zip_longest
from typing import Any

from fedkeys.corpora.exports.json_text import string
from fedkeys.corpora.exports.log import Log, Unrecognised, Unusable
from fedkeys.corpora.exports.table import Columns, Row, read_table

LOOSE_JSON = "JSON lists"
"""A shape so common that, among the many files of an account's archive, it means nothing."""
_USUAL_WRAPPERS = {"messages", "data", "rows", "records", "items", "results"}
_CONVERSATIONS = ("messages", "conversation")
_NAME_KEYS = ("name", "username", "screen_name", "nickname", "id")


def read_records(documents: list[Any], columns: Columns) -> Log:
    """Find the table in JSON documents, and read it."""
    format, value = ("JSON", documents[0]) if len(documents) == 1 else ("JSON Lines", documents)
    if isinstance(value, list):
        return _read_list(format, value, columns)
    if not isinstance(value, dict):
        raise Unrecognised("It is JSON, but holds no messages.")
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        return _read_list(format, [value["columns"], *value["data"]], columns)
    if columns.fit(list(value)):
        return read_table(format, _by_column(value), columns)
    lists = {key: each for key, each in value.items() if isinstance(each, list) and each}
    tables = [key for key, each in lists.items() if _are_objects(each) and columns.fit(_keys(each))]
    if tables:
        format = format if _USUAL_WRAPPERS.intersection(map(str.lower, tables)) else LOOSE_JSON
        return _read_list(format, [record for key in tables for record in lists[key]], columns)
    if lists and all(isinstance(each, list) and all(type(text) is str for text in each) for each in value.values()):
        return _read_by_person(lists)
    if longest := max(filter(_are_objects, lists.values()), key=len, default=None):
        return _read_list(format, longest, columns)
    raise Unrecognised("It is JSON, but holds no list of messages.")


def _read_list(format: str, items: list[Any], columns: Columns) -> Log:
    items = [item for item in items if item is not None]
    if items and all(isinstance(item, list) for item in items):
        if all(map(_are_objects, items)):
            return _read_list(format, list(chain.from_iterable(items)), columns)
        return read_table(format, ([_cell(value) for value in item] for item in items), columns)
    if not any(isinstance(item, dict) for item in items):
        raise Unrecognised("It is JSON, but holds no messages with their senders.")
    if not _are_objects(items):
        stray = next(at for at, item in enumerate(items, 1) if not isinstance(item, dict))
        raise Unusable(f"Record {stray} isn't an object, as the others are.")
    keys = _keys(items)
    for key in _CONVERSATIONS:
        if all(_are_objects(item.get(key)) for item in items):
            shared = [{name: value for name, value in item.items() if name != key} for item in items]
            inner = [(each, message) for each, item in zip(shared, items, strict=True) for message in item[key]]
            whole = columns.fit(_keys([message for _, message in inner]))  # or else the person is named once, outside
            return _read_list(format, [message if whole else each | message for each, message in inner], columns)
    if len(keys) > 1_000:
        raise Unusable("Its records have over 1,000 different keys, so they aren't a table.")
    spellings: dict[str, list[str]] = {}
    for key in keys:
        spellings.setdefault(key.strip().casefold(), []).append(key)
    if any(sum(key in item for key in same) > 1 for same in spellings.values() if len(same) > 1 for item in items):
        spellings = {key: [key] for key in keys}
    header = [same[0] for same in spellings.values()]
    if columns.fit(header):
        _check_text(items, header[columns.candidates(header)[1][0]])
    return read_table(format, chain([header], _rows(items, list(spellings.values()))), columns)


def _rows(items: list[dict[str, Any]], spellings: list[list[str]]) -> Iterator[Row]:
    for item in items:
        yield [_cell(item.get(same[0]) if len(same) == 1 else _first(item, same)) for same in spellings]


def _first(item: dict[str, Any], keys: list[str] | tuple[str, ...]) -> Any:
    return next((item[key] for key in keys if item.get(key) is not None), None)


def _check_text(items: list[dict[str, Any]], key: str) -> None:
    for at, item in enumerate(items, 1):
        if isinstance(value := item.get(key), list | dict) and value:
            raise Unusable(f"In record {at}, {key!r} isn't text. Give each message a record of its own.")


def _by_column(table: dict[str, Any]) -> Iterator[Row]:
    """As pandas writes it, or else a single record."""
    yield list(table)
    values = list(table.values())
    if all(isinstance(each, dict) for each in values):
        for label in _keys(values):
            yield [_cell(each.get(label)) for each in values]
    elif any(isinstance(each, list) for each in values):
        height = max(len(each) for each in values if isinstance(each, list))
        for row in zip_longest(*(each if isinstance(each, list) else [each] * height for each in values)):
            yield [_cell(value) for value in row]
    else:
        yield [_cell(value) for value in values]


def _read_by_person(people: dict[str, list[str]]) -> Log:
    log = Log(LOOSE_JSON)
    for person, texts in people.items():
        for text in texts:
            log.add(person, text)
    return log


def _cell(value: Any) -> str:
    if isinstance(value, dict):  # a sender, with their details
        value = _first(value, _NAME_KEYS)
    return str(value).lower() if isinstance(value, bool) else string(value)


def _keys(items: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(items)))


def _are_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, dict) for each in value)

"""JSON and JSON Lines, with every number left as it was written."""

import json
import re
from typing import Any

from fedkeys.errors import InputError

_GAP = re.compile(r"[\s,\ufeff\x1e]*")


class Number(str):
    """A number as it was written: a message may be 1.50, and an id longer than a float. Text has the type `str`."""

    __slots__ = ()


def documents_in(text: str) -> list[Any]:
    """Parse one JSON document, or several in a row."""
    decoder = json.JSONDecoder(parse_int=Number, parse_float=Number, parse_constant=lambda _: None, strict=False)
    documents, at = [], 0
    try:
        while (gap := _GAP.match(text, at)) and gap.end() < len(text):
            document, at = decoder.raw_decode(text, gap.end())
            documents.append(document)
    except json.JSONDecodeError as error:
        raise InputError(f"The JSON is damaged or cut short at line {error.lineno}: {error.msg}.") from error
    except RecursionError:
        raise InputError("The JSON is nested past the limit, hundreds of levels deep.") from None
    return documents


def objects(value: Any) -> list[dict[str, Any]]:
    """Return the objects in what should be a list of them."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def string(value: Any) -> str:
    """Return a string or a number as text, and anything else as an empty string."""
    return str(value) if isinstance(value, str) else ""

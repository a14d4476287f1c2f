"""Write a chat, a list of (Unix time, person, text), as each app or spreadsheet would."""

import csv
import io
import json
import zipfile
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from xml.sax.saxutils import quoteattr

from fedkeys.corpora.corpora import load_corpus

START = 1_700_000_040


def saved(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def load(path, **columns):
    """What the readers make of a path, before the filter of secrets has had its say."""
    corpus = load_corpus(path, **columns)
    return replace(corpus, people=corpus.unfiltered)


def read(name, content, **columns):
    return load(saved(name, content), **columns)


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def by_person(chat):
    people = {}
    for _, person, text in chat:
        people.setdefault(person, []).append(text)
    return people


def _moment(time):
    return datetime.fromtimestamp(time, UTC)


def whatsapp(chat, stamp="%d/%m/%Y, %H:%M - ", halves=("AM", "PM"), digits="0123456789", end="\n"):
    def written(time):
        text = _moment(time).strftime(stamp.replace("%p", halves[_moment(time).hour >= 12]))
        return text.translate(str.maketrans("0123456789", digits))

    return "".join(f"{written(time)}{person}: {text}{end}" for time, person, text in chat)


def _rows(chat):
    return [["time", "sender", "message"], *([_moment(time).isoformat(), *rest] for time, *rest in chat)]


def delimited(chat, separator=",", end="\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=end).writerows(_rows(chat))
    return text.getvalue()


def workbook(*sheets):
    from openpyxl import Workbook

    book, packed = Workbook(write_only=True), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(packed)
    return packed.getvalue()


def xlsx(chat):
    return workbook(_rows(chat))


def json_lines(chat):
    return "".join(json.dumps({"ts": time, "user": who, "text": text}) + "\n" for time, who, text in chat)


def json_list(chat):
    return json.dumps([{"Author": who, "Body": text} for _, who, text in chat], ensure_ascii=False)


def telegram(chat):
    messages = [
        {
            "type": "message",
            "date_unixtime": str(time),
            "from": who,
            "from_id": f"user{who.encode().hex()}",
            "text": [text[:2], {"type": "bold", "text": text[2:]}],
        }
        for time, who, text in chat
    ]
    return json.dumps({"id": 1, "messages": messages}, ensure_ascii=False)


def messenger(chat, thread="inbox/club_1"):
    def garbled(text):
        return text.encode().decode("latin-1")

    messages = [
        {"sender_name": garbled(who), "timestamp_ms": 1000 * time, "content": garbled(text)} for time, who, text in chat
    ]
    return json.dumps({"participants": [], "messages": messages[::-1], "thread_path": thread})


def sms_backup(chat):
    def attribute(text):
        units = memoryview(quoteattr(text).encode("utf-16-le")).cast("H")
        return "".join(chr(unit) if 32 <= unit < 0xD800 else f"&#{unit};" for unit in units)

    rows = (
        f'<sms date="{1000 * time}" type="1" address="1" contact_name={attribute(who)} body={attribute(text)} />\n'
        for time, who, text in chat
    )
    return f"<?xml version='1.0' encoding='UTF-8' ?>\n<smses>\n{''.join(rows)}</smses>"


def leaf(texts, width=20):
    users = {
        who: {"x": [text[at : at + width] for at in range(len(text) - width)], "y": list(text[width:])}
        for who, text in texts.items()
    }
    return json.dumps({"users": list(users), "user_data": users})

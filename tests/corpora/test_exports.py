"""Tables, plain text and the other apps' exports; folders, overlaps and files."""

import io
import json
import random
import zipfile
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import exports
from support.exports import START, by_person, load, read, saved, workbook, zipped
from support.processes import fedkeys

from fedkeys.corpora.exports import files
from fedkeys.errors import InputError

WRITERS = {
    "CSV": exports.delimited,
    "TSV": lambda chat: exports.delimited(chat, "\t", "\r\n").encode("utf-16"),
    "xlsx": exports.xlsx,
    "JSON": exports.json_list,
    "JSON Lines": exports.json_lines,
    "Telegram": exports.telegram,
    "Messenger or Instagram": exports.messenger,
    "SMS Backup & Restore": exports.sms_backup,
}
AWKWARD = st.text("ab ,;\t\n\"'\\<>&=|{[:é語😀\u2028", max_size=12).map(str.strip).filter(bool)
TEXTS = AWKWARD | st.sampled_from(["NA", "null", "007", "1.50", "TRUE", "=1+1"])
PEOPLE = st.sampled_from(["Ann", "Zoë 😀", "007", "null null", "a,b;c", '<b>"x"</b>', "=A1", "+/#"])


@pytest.mark.parametrize("format", WRITERS)
@settings(max_examples=20)
@given(st.lists(st.tuples(st.sampled_from([0, 1, 90_000]), PEOPLE, TEXTS), min_size=2, max_size=8))
def test_a_random_chat_reads_back_from_a_file_with_no_telling_name(format, entries):
    time = START
    chat = [(time := time + pause, who, text) for pause, who, text in entries]
    corpus = read("export", WRITERS[format](chat))
    assert (corpus.people, corpus.formats) == (by_person(chat), {format: 1})


@settings(max_examples=25)
@given(st.lists(st.lists(st.text("abc ,é😀", min_size=1).map("x{}x".format), min_size=1), min_size=2, max_size=4))
def test_random_plain_text_reads_back_from_files_and_from_folders(lines):
    people = {f"person {number}": said for number, said in enumerate(lines)}
    flat = {f"texts/{who}.txt": "\r\n\r\n".join(said) for who, said in people.items()}
    folders = {f"{who}/day{day}.txt": line for who, said in people.items() for day, line in enumerate(said)}
    assert read("a.zip", zipped(flat)).people == read("b.zip", zipped(folders)).people == people


@settings(max_examples=25)
@given(st.integers(0, 1000), st.integers(6, 200), st.booleans())
def test_leafs_windows_join_up_again_even_if_shuffled(seed, words, shuffled):
    rng = random.Random(seed)
    text = " ".join(f"w{rng.randrange(10**6)}{rng.choice(['', '', '.', '?'])}" for _ in range(words))
    document = json.loads(exports.leaf({"Puck": text}))
    if shuffled:
        for column in document["user_data"]["Puck"].values():
            random.Random(seed).shuffle(column)
    assert "".join(read("leaf.json", json.dumps(document)).people["Puck"]) == text


def test_leafs_other_sets_and_its_split_beside_the_whole():
    tweets = [["1", f"Mon Apr 0{day} 22:19:45 PDT 2009", "NO_QUERY", "ann", f"day {day}"] for day in (7, 6)]
    users = {"ann": {"x": tweets, "y": [0, 1]}, "bo": {"x": [[["<BOS>", "hi", "all"], ["<EOS>", "<PAD>"]]], "y": [{}]}}
    assert read("a.json", json.dumps({"user_data": users})).people == {"ann": ["day 6", "day 7"], "bo": ["hi all"]}
    text = "If we shadows have offended. Think but this, and all is mended."
    for name, part in {"all_data": text, "train": text[:40], "test": text[35:]}.items():
        saved(f"set/{name}/data.json", exports.leaf({"Puck": part}))
    assert load("set").people == {"Puck": ["If we shadows have offended. ", "Think but this, and all is mended."]}
    with pytest.raises(InputError, match="numbers, not text"):
        read("b.json", json.dumps({"user_data": {"f0": {"x": [[0.5, 1.0]], "y": [3]}}}))


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("utf-8-sig", "déjà vu 😀"),
        ("utf-16-le", "déjà vu 😀"),
        ("utf-16-be", "你好"),
        ("cp1252", "it’s 5 € – schön"),
        ("cp1250", "cześć, miło cię widzieć"),
        ("cp1250", "děkuji, přijdu večer"),
        ("cp1254", "yarın görüşürüz"),
        ("cp1251", "Привет, как дела? Увидимся завтра вечером у входа."),
        ("cp1253", "Καλημέρα, τι κάνεις; Θα τα πούμε αύριο το βράδυ."),
        ("cp932", "こんにちは、明日の夜に会いましょう。"),
    ],
)
def test_a_table_as_excel_saves_it(encoding, text):
    table = f'sep=;\r\nOur chat;;\r\n;;\r\n USER ;Note;Message_Text\r\nAnn;;"{text}"\r\n\r\nAnn;;"a\r\nb"\r\n;;\r\n'
    assert read("chat.csv", table.encode(encoding)).people == {"Ann": [text, "a\nb"]}


def test_the_guess_is_named_and_can_be_overruled():
    table = "user,text\nAnn,Привет как дела\n".encode("cp1251")
    assert "read as cp1251" in read("t.csv", table).notes[-1]
    overruled = read("t.csv", table, encoding="koi8-r")
    assert (overruled.people, len(overruled.notes)) == (
        {"Ann": ["Привет как дела".encode("cp1251").decode("koi8-r")]},
        1,
    )
    backup = exports.sms_backup([(START, "Ann", "déjà")]).encode("cp850")
    assert read("sms.xml", backup, encoding="cp850").people == {"Ann": ["déjà"]}
    for encoding, cause in {
        "utf-8": "Line 2 isn't utf-8",
        "klingon": "isn't the name",
        "hex": "isn't the name",
    }.items():
        with pytest.raises(InputError, match=cause):
            read("t.csv", table, encoding=encoding)


def test_a_damaged_byte_in_utf_8_is_pointed_out():
    damaged = "déjà vu à Noël\n".encode() + b"x\xff"
    assert "isn't UTF-8" in read("Ann.txt", damaged).notes[0]
    with pytest.raises(InputError, match="Line 2 isn't utf-8"):
        read("Ann.txt", damaged, encoding="utf-8")


@pytest.mark.parametrize("write", [exports.sms_backup, exports.delimited])
def test_utf_8_whose_first_accent_comes_late(write):
    chat = [(START + at, "Ann", "plain " * 200 + "words") for at in range(200)] + [(START + 200, "Ann", "déjà")]
    assert read("export", write(chat)).people == by_person(chat)


def test_a_table_without_times_overlaps_only_its_copy_or_its_beginning():
    rows = [(0, "Ann", text) for text in "abcde"]
    tables = {"1.json": rows[:3], "2.json": rows, "3.json": rows, "4.json": [*rows[:3], rows[0]], "5.json": rows[:1]}
    corpus = read("all.zip", zipped({name: exports.json_list(chat) for name, chat in tables.items()}))
    assert "".join(corpus.people["Ann"]) == "abcde" + "a" + "a"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("write", [exports.sms_backup, exports.telegram, exports.whatsapp])
def test_an_export_saved_again_as_other_unicode(write, encoding):
    chat = [(START + 60 * at, "Яна", f"привет {at}") for at in range(200)]
    assert read("export", write(chat).encode(encoding)).people == by_person(chat)


def test_names_that_differ_only_in_case_are_pointed_out_and_padding_is_no_part_of_one():
    corpus = read("t.csv", "user,text\nAnn,a\nANN.,b\nAnn\0,c\n")
    assert corpus.people == {"Ann": ["a", "c"], "ANN.": ["b"]}
    assert corpus.notes[-1] == "'Ann' and 'ANN.' count as different people."


def test_a_stray_zero_byte_is_not_utf_16():
    assert read("Ann.txt", "hello there\nand bye\0\nNA\n").people == {"Ann": ["hello there", "and bye", "NA"]}


def test_a_workbooks_cells_sheets_and_dates():
    rows = [["Title"], [], ["Name", "Text", "Date"], [7, 12.0, datetime(2024, 3, 2)], [7, True, datetime(2024, 3, 1)]]
    corpus = read("book.xlsx", workbook([["about this file"]], rows, [["from", "body"], ["Bo", "007"]]))
    assert corpus.people == {"7": ["TRUE", "12"], "Bo": ["007"]}


@pytest.mark.parametrize(
    "content",
    [
        '{"title": "x", "messages": [{"author": {"name": "Ann"}, "content": 1.50}]}',
        '{"Ann": ["1.50"]}',
        '[{"user": "Ann", "messages": [{"text": "1.50"}]}]',
        '{"sender": {"0": "Ann"}, "text": {"0": "1.50"}}',
        '{"columns": ["user", "text"], "data": [["Ann", "1.50"]]}',
        '{"user": "Ann", "text": "1.50"}',
        '{"user": "Ann", "text": null}\n\n{"USER": "Ann", "TEXT": "1.50"}',
    ],
)
def test_the_shapes_of_json(content):
    assert read("chat.json", content).people == {"Ann": ["1.50"]}


def test_named_columns_unquoted_tsv_and_rows_in_order_of_time():
    table = "a,b,date,time\nAnn,3,13/02/2024,9:00\nAnn,1,01/02/2024,11:00 AM\nAnn,2,01/02/2024,1:00 PM\n"
    assert read("t.csv", table, person_column="A", text_column="b").people == {"Ann": ["1", "2", "3"]}
    assert read("t.tsv", 'user\ttext\nAnn\t"so\nAnn\tthere"\n').people == {"Ann": ['"so', 'there"']}


def test_a_whole_telegram_account():
    def said(account, name, text, **more):
        return {"type": "message", "date": "2024-03-14T10:00:00", "from": name, "from_id": account, "text": text} | more

    chat = [
        {"type": "service", "actor": "Ann", "action": "pin_message", "text": ""},
        said("user1", "Ann", "look", photo="photos/1.jpg"),
        said("user1", "Ann", "news", forwarded_from=None),
        said("user1", "Ann", "", poll={}),
        said("user2", "Sam", "one"),
        said("user3", "Sam", "two"),
        said("user4", None, "gone"),
    ]
    left = {"list": [{"id": 2, "messages": [said("user1", "Ann", "look")]}]}
    corpus = read("result.json", json.dumps({"chats": {"list": [{"id": 1, "messages": chat}]}, "left_chats": left}))
    assert corpus.people == {
        "Ann": ["look", "look"],
        "Sam (user2)": ["one"],
        "Sam (user3)": ["two"],
        "Deleted account (user4)": ["gone"],
    }
    assert corpus.skipped == {"system line": 1, "forwarded": 1, "poll or event": 1}


def test_a_messenger_archive():
    saved("fb/inbox/club/message_1.json", exports.messenger([(START + 9, "Zoë", "ok"), (START + 20, "Zoë", "last")]))
    notices = ["Zoë sent an attachment.", "Liked a message", "Zoë left the group.", "Reacted 😀 to your message "]
    saved("fb/inbox/club/message_2.json", exports.messenger([(START, "Zoë", text) for text in ["ok", *notices]]))
    encrypted = [
        {"senderName": "Zoë", "text": "déjà «É» 😀", "timestamp": 1000 * START + 5},
        {"senderName": "Zoë", "text": "oops", "isUnsent": True},
        {"senderName": "Zoë", "media": [{"uri": "./media/notes.txt"}]},
        {"text": "whose?"},
    ]
    saved("fb/zoe_1.json", json.dumps({"participants": ["Zoë"], "messages": encrypted}))
    saved("fb/media/notes.txt", "not typed here")
    saved("fb/ads.json", '{"topics": ["Boats", "Cheese"]}')
    saved("fb/friends.json", '{"friends_v2": [{"name": "Bo", "timestamp": 1}]}')
    assert load("fb").people == {"Zoë": ["ok", "déjà «É» 😀", "ok", "last"]}


def test_an_sms_backup():
    backup = """<smses>
      <sms date="1700000001000" type="1" address="+15550001111" contact_name="Ann" body="hi &#55357;&#56832;&#27;!" />
      <sms date="1700000002000" type="2" address="+15550001111" contact_name="Ann" body="null" />
      <sms date="1700000003000" type="3" address="+15550001111" contact_name="Ann" body="a draft" />
      <sms date="1700000004000" type="1" address="+15550002222" contact_name="(Unknown)" body="&amp;#55357; &#55357;" />
      <mms date="1700000000" msg_box="1" address="5550002222~5550001111" contact_name="Bo, Ann">
        <parts><part ct="application/smil" text="&lt;smil/&gt;" /><part ct="text/plain" text="all of you" /></parts>
        <addrs><addr type="151" address="5550002222" /><addr type="137" address="(555) 000-1111" /></addrs>
      </mms>
      <mms date="1700000005000" msg_box="2" address="1"><parts><part ct="image/png" data="%s" /></parts></mms>
    </smses>"""
    corpus = read("sms.xml", backup % ("A" * 3_000_000))
    assert corpus.people == {"Ann": ["all of you", "hi 😀!"], "Me": ["null"], "+15550002222": ["&#55357; \ufffd"]}
    assert corpus.skipped == {"draft": 1, "media or attachment": 1}


@pytest.mark.parametrize("write", [exports.whatsapp, exports.telegram, exports.messenger, exports.sms_backup])
@settings(max_examples=15)
@given(st.lists(st.sampled_from(["ok", "ok", "yes"]), min_size=3, max_size=12), st.data())
def test_overlapping_exports_count_each_message_once_and_keep_real_repeats(write, texts, data):
    chat = [(START + 60 * (at // 2), "Ann", text) for at, text in enumerate(texts)]
    end = data.draw(st.integers(1, len(chat)))
    start = data.draw(st.integers(0, end - 1)) // 2 * 2
    corpus = read("both.zip", zipped({"later": write(chat[start:]), "earlier": write(chat[:end])}))
    assert sorted(corpus.people["Ann"]) == sorted(texts)
    assert corpus.skipped == {"already in another file": end - start}


def test_a_folder_mixes_formats_and_a_greeting_to_two_chats_was_typed_twice():
    for friend in ("Bo", "Cy"):
        chat = [(START, "Ann", "happy new year"), (START + 60, friend, "you too")]
        saved(f"all/{friend}.zip", zipped({"_chat.txt": exports.whatsapp(chat)}))
    saved("all/old.csv", exports.delimited([(START - 5, "Ann", "first")]))
    saved("all/Di/messages.txt", "one\ntwo")
    saved("all/README.txt", "Our chats")
    Path("all/loop").symlink_to(".")
    assert load("all").people == {
        "Ann": ["first", "happy new year", "happy new year"],
        "Bo": ["you too"],
        "Cy": ["you too"],
        "Di": ["one", "two"],
    }


def nested(depth):
    return zipped({"inner.zip": nested(depth - 1)}) if depth else b"hello"


# Each entity is ten of the one before, so the last would be gigabytes.
ENTITIES = '<!ENTITY e0 "ha">' + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))


def with_entities():
    archive = zipfile.ZipFile(io.BytesIO(workbook([["user", "text"], ["Ann", "hi"]])))
    parts = {name: archive.read(name) for name in archive.namelist()}
    sheet = parts["xl/worksheets/sheet1.xml"].decode().replace("<sheetData>", "<sheetData>&e9;")
    return zipped(parts | {"xl/worksheets/sheet1.xml": f"<!DOCTYPE w [{ENTITIES}]>{sheet}"})


REFUSED = [
    ("a.csv", lambda: "sender,author,text\nA,B,hi", "'sender' or 'author'.*person_column"),
    ("a.csv", lambda: "user_id,name,text\n1,Sam,hi\n2,Sam,yo", "may be several people"),
    ("a.xlsx", lambda: workbook([["user", "text"]]).replace(b"xl/", b"", 1), "is damaged"),
    ("a.csv", lambda: "x,text\nA,hi", "no column for the person among 'x', 'text'.*person_column"),
    ("a.csv", lambda: 'user,text\nA,"hi\nB,there\n', "quote on line 2"),
    ("a.csv", lambda: "user,text\nA,hi, there\n", "Line 2 has 3 cells"),
    ("a.csv", lambda: "user,text,date\nA,a,2/1/2024\nA,b,1/3/2024\nA,c,3/2/2024\nA,d,1/1/2024", "YYYY-MM-DD"),
    ("a.csv", lambda: "user,text\n", "no messages"),
    ("a.txt", lambda: "", "It is empty"),
    ("a.xml", lambda: "", "It is empty"),
    ("a.txt", lambda: "x" * 100_001, "the limit is 100,000"),
    ("a.json", lambda: '[{"user": "A", "text": "h', "cut short"),
    ("a.json", lambda: "[" * 100_000, "nested past the limit"),
    ("a.html", lambda: "<!DOCTYPE html><html>", "choose JSON"),
    ("a.xml", lambda: f'<!DOCTYPE smses [{ENTITIES}]><smses><sms body="&e9;"/></smses>', "amplification"),
    ("a.xml", lambda: '<smses><sms body="hi" address="1"/>', "cut short"),
    ("a.xlsx", with_entities, "workbook is damaged"),
    ("a.zip", lambda: nested(5), "nesting"),
    ("a.zip", lambda: zipped({"a.txt": "hi"})[:-30], "damaged"),
    ("a.zip", lambda: zipped({"a.txt": "a\n" * 600_000}), "400 times"),
    ("a.zip", lambda: zipped({"good.txt": "hi", "b.csv": "x,y\n1,2"}), "b.csv: There is no column"),
    ("a.jpg", lambda: b"\xff\xd8\xff\xe0", "isn't text"),
]


@pytest.mark.parametrize(("name", "content", "cause"), REFUSED, ids=[cause for *_, cause in REFUSED])
def test_what_is_refused_says_why(name, content, cause, monkeypatch):
    monkeypatch.setattr(files, "PACKING_RATIO_FROM_BYTES", 10**6)
    with pytest.raises(InputError, match=cause):
        read(name, content())


def test_the_limits_on_size(monkeypatch):
    with saved("big.txt", "hello\n" * 1_000).open("r+b") as sparse:
        sparse.truncate(files.FILE_BYTES + 1)
    with pytest.raises(InputError, match="the limit is 1 GB"):
        load("big.txt")
    monkeypatch.setattr(files, "UNPACKED_BYTES", 15)
    with pytest.raises(InputError, match="would be unpacked"):
        read("a.zip", zipped({"ann.txt": "ten letters", "bo.txt": "ten letters"}))


def test_the_command_shows_everyone_and_obeys_no_name():
    name = "[red]\x1b[2J=+/#"
    saved("t.csv", f"a,b\n{name},hi\n{name},there\nBo,x\nBo,\n")
    shown = fedkeys("corpus", "t.csv", person_column="a", text_column="b").stdout
    assert ("[red]\\x1b[2J=+/#" in shown, "Format: CSV" in shown, "Skipped 1: no text" in shown) == (True, True, True)
    report = json.loads(fedkeys("corpus", "t.csv", "--json", person_column="a", text_column="b").stdout)
    assert report["people"] == {name: {"messages": 2, "chars": 7}, "Bo": {"messages": 1, "chars": 1}}
    assert report["phones"] == 1

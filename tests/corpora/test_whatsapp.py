"""WhatsApp's exports, as each phone and language writes them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.exports import START, by_person, load, read, saved, whatsapp, zipped

from fedkeys.errors import InputError

LOCALES = [
    {"stamp": "%d/%m/%Y, %H:%M - "},
    {"stamp": "%m/%d/%y, %I:%M\u202f%p - "},
    {"stamp": "[%d.%m.%y, %H:%M:%S] ", "end": "\r\n"},
    {"stamp": "[%m/%d/%y, %I:%M:%S\u202f%p] ", "end": "\r\n"},
    {"stamp": "%d/%m/%y %I:%M %p - ", "halves": ("a.\xa0m.", "p.\xa0m.")},
    {"stamp": "%d.%m.%y, %I:%M %p - ", "halves": ("vorm.", "nachm.")},
    {"stamp": "%d/%m/%Y à %H:%M - "},
    {"stamp": "%Y-%m-%d, %H h %M - "},
    {"stamp": "%d.%m.%Y klo %H.%M - "},
    {"stamp": "%d-%m-%Y %H:%M – "},
    {"stamp": "%d.%m.%y г., %H:%M ч. - "},
    {"stamp": "%Y. %m. %d. %p %I:%M - ", "halves": ("오전", "오후")},
    {"stamp": "[%Y/%m/%d %p%I:%M:%S] ", "halves": ("上午", "下午")},
    {"stamp": "%Y年%m月%d日 %p%I:%M - ", "halves": ("午前", "午後")},
    {"stamp": "%d\u200f/%m\u200f/%Y، %I:%M %p - ", "halves": ("ص", "م"), "digits": "٠١٢٣٤٥٦٧٨٩"},
    {"stamp": "\u200f[%Y/%m/%d،\u200f %H:%M:%S] ", "digits": "۰۱۲۳۴۵۶۷۸۹"},
    {"stamp": "%d/%m/%y, %I:%M %p - ", "halves": ("पूर्वाह्न", "अपराह्न"), "digits": "०१२३४५६७८९"},
    {"stamp": "%H:%M, %d/%m/%Y - "},
    {"stamp": "%d/%m/%y, %H:%M:%S: "},
]
PEOPLE = ["Ann", "+44 7700 900123", 'Bo "B" Lind', "O'Neil - work", "李 华", "🦊", "=1+1 [b]/#"]
LINES = ["ok", "note: 10:30", "3/4/21 is the day", "01/02/2003, 04:05 is when", "<3", "x <b>", "né 😀", 'a "b: c"']


@pytest.mark.parametrize("locale", LOCALES, ids=range(len(LOCALES)))
@settings(max_examples=8)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([0, 60, 18_000, 2_000_000]),
            st.sampled_from(PEOPLE),
            st.lists(st.sampled_from(LINES), min_size=1, max_size=3).map("\n".join),
        ),
        min_size=1,
        max_size=12,
    )
)
def test_a_random_chat_reads_back_in_every_locale(locale, entries):
    time = START
    chat = [(time := time + pause, who, text) for pause, who, text in entries]
    assert read("chat.txt", whatsapp(chat, **locale)).people == by_person(chat)


def android(*entries):
    return "".join(f"14/03/2024, 10:{minute:02} - {entry}\n" for minute, entry in enumerate(entries))


def test_androids_notices_are_nobodys_typing():
    corpus = read(
        "chat.txt",
        android(
            "Messages and calls are end-to-end encrypted. Tap to learn more.",
            'Ann changed the subject from "Trip" to "Trip: day two"',
            "Ann added you to a group in the community: Street",
            "Ann pinned a message: hello",
            "Ann: <Media omitted>",
            "Ann: IMG-20240314-WA0002.jpg (file attached)\nour view",
            "Ann: plan.pdf (file attached)\nplan.pdf",
            "Ann: This message was deleted",
            "Ann: Missed video call",
            "Ann: null",
            "Ann: ",
            "Ann: location: https://maps.google.com/?q=51.5,-0.12",
            "Ann: POLL:\nWhere?\nOPTION: Here (1 vote)\nOPTION: There (0 votes)",
            "Ann: see you <This message was edited>",
            "Bo: <Insert joke here>",
            "Bo: why was this message deleted",
            "Bo: try notes.txt (the new one)",
        ),
    )
    assert corpus.people == {
        "Ann": ["our view", "see you"],
        "Bo": ["<Insert joke here>", "why was this message deleted", "try notes.txt (the new one)"],
    }
    assert (corpus.skipped["system line"], sum(corpus.skipped.values())) == (4, 12)


@pytest.mark.parametrize(
    "notice",
    [
        "<Medien ausgeschlossen>",
        "<Без медиафайлов>",
        "<メディアなし>",
        "<मीडिया के बिना>",
        "<Meedia välja jäetud>",
        "\u200ePTT-20240314-WA0001.opus (fail lisatud)",
        "Ce message a été supprimé",
        "See sõnum kustutati",
        "Videollamada perdida",
        "Standort: https://maps.google.com/?q=52.5,13.4",
        "ОПРОС:\nКуда?\nВАРИАНТ: Сюда (2 голоса)\nВАРИАНТ: Туда (0 голосов)",
    ],
)
def test_androids_notices_in_other_languages(notice):
    chat = android(f"Ann: {notice}", "Ann: hej <Meddelandet har redigerats>", f"Bo: {notice}", "Ann: <lol>")
    assert read("chat.txt", chat).people == {"Ann": ["hej", "<lol>"]}


def test_an_iphones_marks_decide_in_any_language():
    entries = [
        "[14.03.24, 10:00:00] Klubi: \u200eSõnumid on krüptitud.",
        "[14.03.24, 10:00:01] Ann: \u200eAnn lisas sind",
        "\u200e[14.03.24, 10:00:02] Ann: \u200epilt välja jäetud",
        "\u200e[14.03.24, 10:00:03] Ann: vaata \u200epilt välja jäetud",
        "\u200e[14.03.24, 10:00:04] Ann: kava.pdf • \u200e3 lk \u200edokument välja jäetud",
        "\u200e[14.03.24, 10:00:05] Ann: \u200e<lisatud: 00000007-PHOTO-2024-03-14-10-00-05.jpg>",
        "[14.03.24, 10:00:06] Ann: tere \u200e<muudetud>",
        "[14.03.24, 10:00:07] \u202a+372\xa05550\u20111234\u202c: \u200fשלום",
        "[14.03.24, 10:00:08] Ann: ta kirjutas\n[14.03.24, 10:00:06] Ann: tere",
    ]
    assert read("_chat.txt", "\r\n".join(entries)).people == {
        "Ann": ["vaata", "tere", "ta kirjutas\n[14.03.24, 10:00:06] Ann: tere"],
        "+372 5550-1234": ["שלום"],
    }


def test_a_right_to_left_iphone_has_the_other_mark():
    entries = [
        "[14.3.2024, 10:00:00] קבוצה: \u200fההודעות מוצפנות",
        "[14.3.2024, 10:00:01] דנה: שלום",
        "\u200f[14.3.2024, 10:00:02] דנה: \u200fהתמונה הושמטה",
        "\u200f[14.3.2024, 10:00:03] דנה: תראו \u200fהתמונה הושמטה",
    ]
    assert read("_chat.txt", "\r\n".join(entries)).people == {"דנה": ["שלום", "תראו"]}


@pytest.mark.parametrize(
    "line",
    [
        "[13/03/2024, 09:00] Bo: copied",
        "20/06/2024, 18:00 - dinner",
        "01/01/2020, 09:00 - Old Friend: quoted",
        "15.03.24 18:00 - doors: open",
        "45/45/2024, 10:00 - Bo: no such day",
    ],
)
def test_a_line_that_only_looks_like_an_entry_stays_in_its_message(line):
    assert read("chat.txt", android("Bo: hi", f"Ann: look\n{line}", "Bo: bye")).people == {
        "Bo": ["hi", "bye"],
        "Ann": [f"look\n{line}"],
    }


def test_a_name_with_a_colon_and_an_unknown_word_for_the_afternoon():
    chat = [(START + 4 * 3600 * step, "Work: Bo", f"number {step}") for step in range(9)]
    assert read("chat.txt", whatsapp(chat, "%d/%m/%y %I:%M %p - ", ("zz", "qq"))).people == by_person(chat)


def test_files_that_were_sent_in_the_chat_are_not_people():
    chat = android("Ann: list.txt (file attached)\nlist.txt", "Ann: sums.csv (file attached)", "Bo: thanks")
    files = {"Chat.txt": chat, "list.txt": "eggs\nmilk", "sums.csv": "a,b\n1,2", "IMG.jpg": b"\xff\xd8\xff\xe0"}
    corpus = read("chat.zip", zipped(files | {"__MACOSX/._Chat.txt": b"\0\5", ".DS_Store": b"\0\0\0\1"}))
    assert (corpus.people, corpus.formats) == ({"Bo": ["thanks"]}, {"WhatsApp": 1})
    assert sorted(corpus.ignored) == ["IMG.jpg", "list.txt", "sums.csv"]


def test_two_members_exports_are_one_chat_whatever_their_contacts_and_time_zones():
    chat = [(START + 607 * step, ["Ann", "Bo"][step % 2], f"this is message {step}") for step in range(12)]
    saved("both/mine.txt", whatsapp(chat[:9]))
    theirs = [(time + 7200, who.replace("Ann", "Mum"), text) for time, who, text in chat[3:]]
    saved("both/theirs.txt", whatsapp(theirs, "[%m/%d/%y, %I:%M:%S %p] "))
    assert load("both").people == by_person(chat)


def test_a_short_export_takes_its_order_of_day_and_month_from_a_long_one():
    saved("both/long.txt", "1/20/24, 10:00 - Ann: one\n2/3/24, 10:00 - Ann: two\n")
    saved("both/short.txt", "2/3/24, 10:00 - Ann: two\n2/3/24, 10:05 - Ann: three\n")
    assert load("both").people == {"Ann": ["one", "two", "three"]}


def test_an_overlap_may_begin_between_two_people_who_say_the_same_in_one_minute():
    shared = "13/02/2024, 10:00 - Bo: ok\n13/02/2024, 10:05 - Bo: off we go\n"
    saved("both/a.txt", f"13/02/2024, 09:00 - Cy: ready?\n13/02/2024, 10:00 - Ann: ok\n{shared}")
    saved("both/b.txt", shared)
    assert load("both").people == {"Cy": ["ready?"], "Ann": ["ok"], "Bo": ["ok", "off we go"]}


def test_stamps_of_an_unknown_kind_are_not_taken_for_one_persons_lines():
    with pytest.raises(InputError, match="looks like a chat"):
        read("chat.txt", "14 Mar 2024, 10:00 - Ann: hi\n14 Mar 2024, 10:01 - Bo: hello\n")


def bracketed(*entries, hour=10):
    return "".join(f"[5/17/26, {hour}:{minute:02}:07] {entry}\n" for minute, entry in enumerate(entries))


def test_the_newer_layout_has_brackets_and_no_marks():
    chat = bracketed(
        *["- [Call]"] * 12,
        "- Kim changed the description: boats",
        "Kim: <video omitted> our boat\nand its sail",
        "Kim: <Voice message omitted>",
        "Kim: <document omitted> Tide table.xlsx",
        "Kim: <poll creation message>",
        "Kim: [Forwarded] Ten tips\nfor sailors",
        "Kim: [Forwarded]",
        "Lee: [sighs] fine",
        "Lee: <Insert joke here> ha",
        "Lee: - one\n- two",
        "Lee: You left",
    )
    assert read("chat.txt", "Messages and calls are end-to-end encrypted.\n" + chat).people == {
        "Kim": ["our boat\nand its sail"],
        "Lee": ["[sighs] fine", "<Insert joke here> ha", "- one\n- two", "You left"],
    }


def test_the_newer_layout_shows_its_own_words_in_any_language():
    entries = ["<pilt puudub> vaata", "<pilt puudub>", "[Edastatud] <pilt puudub>", "[Edastatud] uudis", "[ohkab] jah"]
    assert read("chat.txt", bracketed(*(f"Kim: {each}" for each in entries))).people == {
        "Kim": ["vaata", "[ohkab] jah"]
    }


@pytest.mark.parametrize("you", ["You", "Du"])
def test_you_is_whoever_exported_the_file(you):
    chat = ["Kim: hi", "Lee: yo", "Max: hey", "Kim: bye"]
    for hour, who in enumerate(["Kim", "Lee", "Max"], 10):
        saved(f"all/{who}.txt", bracketed(*(entry.replace(who, you) for entry in chat), hour=hour))
    assert load("all").people.keys() == {"Kim", "Lee", "Max"}
    for who in ["Kim", "Lee", "Max"]:
        saved(f"all/{who}.txt", bracketed(*(entry.replace(who, you) for entry in chat)))
    assert load("all").people == {"Kim": ["hi", "bye"], "Lee": ["yo"], "Max": ["hey"]}


def test_you_is_one_person_only_where_the_files_show_it():
    saved("all/a.txt", bracketed("You: one", "Lee: two"))
    saved("all/later.txt", bracketed("You: one", "Lee: two", "You: three"))
    assert load("all").people == {"You": ["one", "three"], "Lee": ["two"]}
    saved("all/other.txt", bracketed("You: four", "Max: five"))
    assert load("all").people == {
        "You (a.txt)": ["one", "three"],
        "You (other.txt)": ["four"],
        "Lee": ["two"],
        "Max": ["five"],
    }


@pytest.mark.parametrize(
    "entries",
    [
        [
            "Crew: Messages and calls are end-to-end encrypted.",
            "Crew: Kim added you",
            "Lee: Kim added Lee",
            "Max: Max left",
            "~\u202fJo: ~\u202fJo joined from the community",
            "Kim: Kim changed this group's icon",
            "Kim: Kim pinned a message",
            "Lee: Your security code with Lee changed.",
            "Lee: tides.pdf • 2 pages document omitted",
        ],
        [
            "Crew: Nachrichten und Anrufe sind Ende-zu-Ende-verschlüsselt.",
            "Crew: Du bist über den Einladungslink beigetreten.",
            "Kim: Kim hat diese Gruppe erstellt.",
            "Lee: Kim hat Lee hinzugefügt.",
            "+49 151 0000: +49 151 0000 ist beigetreten",
        ],
        ["Kim: Messages and calls are end-to-end encrypted.", "Kim: Kim is a contact."],
    ],
)
def test_an_iphones_notices_without_their_marks(entries):
    typed = ["Kim: Kim is hungry", "Kim: Lee left", "Lee: Kim this is Lee", "Lee: You joined the wrong group"]
    assert read("_chat.txt", bracketed(*entries, *typed)).people == {
        "Kim": ["Kim is hungry", "Lee left"],
        "Lee": ["Kim this is Lee", "You joined the wrong group"],
    }


@pytest.mark.parametrize(
    ("write", "notice"),
    [
        (android, " (file attached)"),
        (android, "DOC-20240314-WA0003. (file attached)"),
        (android, "tides (Datei angehängt)"),
        (android, "This message was deleted by admin Lee Oak"),
        (android, "You deleted this message as admin"),
        (android, "Message deleted"),
        (android, "Mensaje eliminado"),
        (android, "Diese Nachricht wurde von Admin Lee gelöscht."),
        (bracketed, "<document omitted> Tide table"),
        (bracketed, "<contact omitted> Lee Oak"),
        (bracketed, "<message_history message>"),
        (bracketed, "Voice call, Answered on other device"),
        (bracketed, "<attached: >"),
        (bracketed, "<attached: 00000012-tides>"),
        (bracketed, "<Anhang: .pdf>"),
    ],
)
def test_attachments_without_a_name_and_notices_with_one(write, notice):
    typed = ["see the plan (file attached)", "(sorry)", "The admin deleted my message"]
    assert read("chat.txt", write(*(f"Kim: {text}" for text in [notice, *typed]))).people == {"Kim": typed}


def test_the_year_then_the_day_is_read_and_no_order_at_all_is_refused():
    chat = [(START + 4 * 86_400 * step, ["Kim", "Lee"][step % 2], f"number {step}") for step in range(9)]
    assert read("chat.txt", whatsapp(chat, "%y-%d-%m, %H:%M - ")).people == by_person(chat)
    with pytest.raises(InputError, match="fit no order"):
        read("chat.txt", whatsapp(chat, "%d-%y-%d, %H:%M - "))

"""What Instagram, Messenger, SMS, Discord, Slack, Signal and Telegram write that nobody typed."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import exports
from support.exports import START, read, zipped

from fedkeys.errors import InputError


def in_turn(person, texts):
    return [(START + 10 * at, person, text) for at, text in enumerate(texts)]


def test_metas_notices_go_whatever_their_subject_and_stop():
    notices = [
        "You changed the theme to Tie-Dye",
        "Zoë Hart set the nickname for Max to Maxi",
        "Zoë missed a video call from Max",
        "zoe.hart_ started an audio call",
        "zoe.hart_ sent an attachment.",
        "Audio call ended",
        "Zoë shared a reel",
        "Zoë Hart made Max an admin",
        "This message is no longer available",
        "max99 wasn’t notified about this message because they’re in sleep mode.",
        "Max's poll has multiple updates.",
        "This poll is no longer available",
        "Zoë Hart hat die Gruppe verlassen.",
        "A aimé un message",
        "A réagi ❤️ à votre message ",
        "Hat mit 😂 auf deine Nachricht reagiert",
    ]
    typed = [
        "I missed a video chat",
        "just started a call",
        "omg she shared a story.",
        "You changed the subject",
        "Zoë is my name.",
        "Zoë called me",
        "2day started badly",
        "Take a break 😂 and message me",
        "liked a message lol",
    ]
    assert read("m.json", exports.messenger(in_turn("Zoë Hart", notices + typed))).people == {"Zoë Hart": typed}


def test_words_beside_a_shared_link_are_kept_and_its_notice_is_not():
    texts = ["Tom a envoyé une pièce jointe.", "Tommy B sent an attachment.", "Regarde ça."]
    messages = [{"sender_name": "Tom", "timestamp_ms": 1, "content": text, "share": {"link": "x"}} for text in texts]
    assert read("m.json", json.dumps({"messages": messages})).people == {"Tom": ["Regarde ça."]}


def test_an_edit_replaces_its_draft_and_nothing_else():
    chat = in_turn("Ann", ["meet at the libary", "ok?", "meet at the library (edited)", "so long (edited)"])
    chat += [(START + 9_000, "Ann", "meet at the library now (bearbeitet)"), (START + 9_001, "Bo", "ok? (edited)")]
    assert read("m.json", exports.messenger(chat)).people == {
        "Ann": ["ok?", "meet at the library", "so long", "meet at the library now"],
        "Bo": ["ok?"],
    }


def test_sms_reactions_quote_the_conversation_in_any_language():
    said = "the ferry leaves at nine sharp"
    reactions = [
        f"Gefällt „{said}“",
        f"A ajouté un « J’aime » à « {said} »",
        f"Le encanta “{said[:24]}…”",
        f"„{said}“ hervorgehoben",
        f"「{said}」に“いいね”と応答",
        f'Loved "{said}"',
        "Reacted 🎉 to “something older than the backup”",
        "Removed a question mark from “older”",
        "Laughed at a movie",
        "Liked 2 images.",
        "Reacted with 👍 to a voice message",
        "😂 to “older”",
        "Removed a like from an image",
        "\u200a\u200b😮\u200b zu „\u200aälter\u200a“\u200a",
        "\u200aRemoved \u200c😮\u200c from “\u200aolder\u200a”\u200a",
    ]
    typed = [said, f"You said “{said}”", f"Really “{said}”?", 'Loved "Hamilton"', "Watching “Up”", "Liked it a lot"]
    corpus = read("sms.xml", exports.sms_backup(in_turn("Bo", typed + reactions)))
    assert (corpus.people, corpus.skipped) == ({"Bo": typed}, {"reaction": len(reactions)})


def test_discords_types_bots_namesakes_and_markup():
    def said(account, text, type="Default", bot=False, **more):
        author = {"id": account, "name": "kim" if account == "1" else "sam", "nickname": "N", "isBot": bot}
        return {"type": type, "timestamp": "2025-05-01T10:00:00+02:00", "content": text, "author": author} | more

    messages = [
        said("1", "Pinned a message.", "ChannelPinnedMessage"),
        said("1", "Some new notice.", "46"),
        said("9", "Level up!", bot=True),
        said("1", "", attachments=[{"url": "chat_Files\\list-1A.txt"}]),
        said("1", "hi <@!2> <:wave:77>", "Reply", mentions=[{"id": "2", "name": "sam"}]),
        said("2", "one"),
        said("3", "two", " default"),
    ]
    chat = json.dumps({"guild": {}, "channel": {}, "messages": messages})
    corpus = read("a.zip", zipped({"chat.json": chat, "copy.json": chat, "chat_Files/list-1A.txt": "eggs"}))
    assert corpus.people == {"kim": ["hi @sam :wave:"], "sam (2)": ["one"], "sam (3)": ["two"]}
    assert corpus.formats == {"Discord": 2}
    api = [{"type": kind, "channel_id": "5", "content": "hey", "author": {"username": "kim"}} for kind in (0, 4, 19)]
    assert read("api.json", json.dumps(api)).people == {"kim": ["hey", "hey"]}


def test_discords_raw_markup_is_turned_back_or_left_out():
    texts = ["meet in <#41> at <t:1700000000:F>, <@&42> <@43>", "<@&42> try </game start:44> <a:boat:45>", "<#41>"]
    messages = [{"type": "Default", "content": text, "author": {"name": "kim"}} for text in texts]
    assert read("c.json", json.dumps(messages)).people == {"kim": ["meet in at,", "try /game start :boat:"]}


def test_signals_older_quotations_and_attachments_that_were_not_exported():
    entries = [
        "Me: first\n\nsecond  ",
        "Kim: \n>\n> first\n\nsecond\n>\nI agree  ",
        "Kim:   (media not exported)  (attachment not exported)  ",
        "Kim: our boat  (media not exported)  ",
        "Me: lovely  \n(- Kim: 🎉 -)(attachment not exported)  ",
    ]
    corpus = read("index.md", "".join(f"[2023-05-01 10:0{at}] {entry}\n" for at, entry in enumerate(entries)))
    assert corpus.people == {"Me": ["first\n\nsecond", "lovely"], "Kim": ["I agree", "our boat"]}
    assert corpus.skipped == {"media or attachment": 1}


def test_discords_text():
    rule = "=" * 62
    entries = [
        "kim (pinned)\ntwo\n\nparagraphs\n\n{Reactions}\n👍 (2)\n",
        "lee\nStarted a call that lasted 3 minutes.\n",
        "lee\n\n\n{Attachments}\nhttps://a.example/a.png\n",
        "lee\nbye\n",
    ]
    body = "\n".join(f"[01.05.2025 10:0{at}] {entry}" for at, entry in enumerate(entries))
    text = f"{rule}\nGuild: Crew\nChannel: boats\n{rule}\n\n{body}\n\n{rule}\nExported 4 message(s)\n{rule}\n"
    assert read("boats.txt", text.replace("\n", "\r\n")).people == {"kim": ["two\n\nparagraphs"], "lee": ["bye"]}


def test_a_slack_workspace():
    def day(*messages):
        return json.dumps(
            [{"type": "message", "ts": f"{START + at}.000200"} | each for at, each in enumerate(messages)]
        )

    files = {
        "channels.json": '[{"id": "C7", "name": "boats", "topic": {"value": "x"}}]',
        "dms.json": "[]",
        "integration_logs.json": '[{"user_id": "U7", "user_name": "kim", "change_type": "added"}]',
        "users.json": '[{"id": "U7", "name": "kim", "real_name": "Kim Oak", "profile": {}}]',
        "boats/2025-05-01.json": day({"subtype": "channel_topic", "user": "U7", "text": "set the channel topic: x"}),
        "boats/2025-05-02.json": day(
            {"subtype": "bot_message", "username": "ci", "text": "build passed"},
            {"user": "U7", "text": "", "files": [{}]},
            {
                "user": "U8",
                "user_profile": {"name": "lee"},
                "text": "<@U7> <!here> see <#C7|boats> &lt;@U7&gt; &amp;lt;",
            },
            {"subtype": "thread_broadcast", "user": "U7", "text": "<http://a.example|a.example> <https://b.example>"},
            {"user": "U9", "text": "who am I"},
        ),
    }
    corpus = read("workspace.zip", zipped(files))
    assert corpus.people == {
        "lee": ["@kim @here see #boats <@U7> &lt;"],
        "kim": ["a.example https://b.example"],
        "U9": ["who am I"],
    }
    assert (corpus.formats, len(corpus.ignored)) == ({"Slack": 2}, 4)


def test_signal_exports_markdown():
    entries = [
        "Me: two\nlines\n(- Kim: ❤️, Lee: 👍 -)![a.png](./media/a.png)  [notes.txt](./media/notes.txt)  ",
        "Kim: \n\n> two\nlines\n\nquite so",
        "Kim: \n(( 🐱 ))",
        "Kim: Missed video call",
        "Kim: see [this](https://a.example)",
    ]
    chat = "".join(f"[2025-05-01 10:00:0{at}] {entry}\n" for at, entry in enumerate(entries))
    copy = '{"date": "2025-05-01T10:00:01.5", "sender": "Kim", "body": "quite so"}'
    corpus = read("s.zip", zipped({"Kim/chat.md": chat, "Kim/data.json": copy, "Kim/media/notes.txt": "eggs"}))
    assert corpus.people == {"Me": ["two\nlines"], "Kim": ["quite so", "see [this](https://a.example)"]}
    assert corpus.formats == {"Signal": 1}
    assert read("chat.md", chat.replace(" ", "\xa0", 3)).people == corpus.people


@pytest.mark.parametrize(
    "entry",
    [
        "[01.05.2025 10:00] kim\nhello\n\n",
        "[01-May-25 10:00 AM] kim#0042\nhello\n\n",
        "Kim, [01.05.2025 10:00]\nhello\n",
        "kim — 05/01/2025 10:00 AM\nhello\n",
        "May 01, 2025  9:29:42 PM\nMe\nhello\n\n",
        "10:00 <kim> hello\n",
        "[Kim] [10:00 AM] hello\n",
        "2025/05/01(Thu)\n10:00\tKim\thello\n",
        "Kim Oak  10:00 AM\nhello\n",
        "Kim 2025-05-01 10:00:00\nhello\n\n",
        "(10:00:00) kim: hello\n",
        "10:00:00 From Kim to Everyone:\n\thello\n",
    ],
)
def test_another_apps_chat_is_not_one_persons_lines(entry):
    with pytest.raises(InputError, match="looks like a chat"):
        read("chat.txt", entry * 3)
    assert read("chat.txt", entry * 3, resuming=True).formats == {"plain text": 1}


def test_a_transcript_without_times_is_not_one_persons_either():
    with pytest.raises(InputError, match="looks like a chat"):
        read("chat.txt", "Kim: hello\nLee Oak: hi\n" * 2)
    assert len(read("Kim.txt", "Note: milk\n" * 4).people["Kim"]) == 4


def test_discords_csv_loses_its_notices_too():
    rows = ['"1","kim","2025-05-01T10:00:00+02:00","Pinned a message.","",""', '"1","kim","2025-05-01","hi <#7>","",""']
    corpus = read("c.csv", "\n".join(["AuthorID,Author,Date,Content,Attachments,Reactions", *rows]))
    assert (corpus.people, corpus.formats) == ({"kim": ["hi"]}, {"Discord": 1})


def test_a_persons_lines_may_hold_times():
    lines = ["10:30 works", "see you 01/05/2025 10:00", "or at 11:00", "booked for May 01, 2025 9:00"]
    assert read("Kim.txt", "\n".join(lines)).people == {"Kim": lines}


@pytest.mark.parametrize("indent", [1, None])
@pytest.mark.parametrize(
    ("written", "text"),
    [
        (r'"a\x01b \\x41"', "a\x01b \\x41"),
        (r'"C:\users \q"', r"C:\users \q"),
        ('[{"type": "custom_emoji", "text": "😮",\n "document_id": video_files/sticker (2).webm\n}, "!",]', "😮!"),
        ('[{"type": "custom_emoji", "document_id": (File unavailable, please try again later),\n"text": "x"}]', "x"),
        ('[{"document_id": ,\n"text": "x"}, {"text": "y", "document_id": 2024/a.tgs}]', "xy"),
    ],
)
def test_telegrams_invalid_json(written, text, indent):
    messages = [{"type": "message", "from": "Kim", "from_id": "user1", "text": each} for each in ("@", 'a": b, ]')]
    export = json.dumps({"messages": messages}, indent=indent).replace('"@"', written)
    assert read("result.json", export).people == {"Kim": [text, 'a": b, ]']}
    with pytest.raises(InputError, match="cut short"):
        read("result.json", export[:-12])


def test_telegrams_missing_commas():
    messages = [{"id": 1, "type": "message", "from": "Kim", "from_id": "user1", "text": each} for each in "ab"]
    export = json.dumps({"messages": messages}, indent=1).replace(",\n", "\n")
    assert read("result.json", export).people == {"Kim": ["a", "b"]}


@settings(max_examples=40)
@given(st.text('ab ",:{}[]', min_size=1).map('say "{}" ok'.format).filter(lambda text: '":' not in text))
def test_telegrams_bare_quotes(text):
    message = {"type": "message", "text": "@", "from": "Kim", "from_id": "user1"}
    export = json.dumps({"messages": [message]}, indent=1).replace("@", text)
    assert read("result.json", export).people == {"Kim": [text]}

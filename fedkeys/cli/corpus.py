"""`corpus`."""

import json
from typing import Annotated

import typer

from fedkeys.cli.flags import switch
from fedkeys.config.options import SETTINGS

app = typer.Typer()
PersonColumn = Annotated[str | None, typer.Option(metavar="NAME", help=SETTINGS["person_column"].help)]
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help=SETTINGS["encoding"].help)]
TextColumn = Annotated[str | None, typer.Option(metavar="NAME", help=SETTINGS["text_column"].help)]


@app.command()
def corpus(
    name: Annotated[str, typer.Argument(metavar="CORPUS", help="chat, shakespeare, or a file, a folder or a zip.")],
    person_column: PersonColumn = None,
    text_column: TextColumn = None,
    encoding: Encoding = None,
    as_json: Annotated[bool, switch("--json", "Everyone, as JSON.")] = False,
) -> None:
    """Show what a corpus holds, and what was skipped.

    It reads exports from WhatsApp, Telegram, Messenger, Instagram, Discord, Slack, Signal and SMS Backup & Restore.

    It also reads CSV, TSV, xlsx, JSON, JSON Lines, LEAF, and plain text with a file or a folder for each person.
    """
    from fedkeys.corpora.corpora import load_corpus
    from fedkeys.view.corpus import corpus_report, show_corpus

    loaded = load_corpus(name, person_column=person_column, text_column=text_column, encoding=encoding)
    if as_json:
        print(json.dumps(corpus_report(loaded)))
    else:
        show_corpus(loaded)

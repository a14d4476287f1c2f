"""Measure `fedkeys serve` and its page, in Chromium as a phone with touch. Each measure takes a few minutes.

python benchmarks/page.py typing|latency|teaching|accuracy|classroom|rogue [RUN]
"""

import argparse
import gzip
import os
import re
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from statistics import harmonic_mean

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.browser import PHONE, Client, Visitor, chromium, expect, link_of
from support.processes import Programs, metrics

from fedkeys import Config, Keyboard
from fedkeys.evaluation.scores import fleet_of, people_of
from fedkeys.keyboard.trial import correct_typos
from fedkeys.keyboard.typist import type_all
from fedkeys.keyboard.typos import mistyped
from fedkeys.models.inference import OnnxModel
from fedkeys.models.public_start import public_run
from fedkeys.models.scores import score_messages
from fedkeys.models.words import split_last_word

TEACHING = ("that party was so {}", "i feel {} today", "what a {} idea", "you are {}", "have a {} weekend")
WORDS = {True: ("zorblat", "flimzog", "snarvle"), False: ("glorpish", "wuzzent", "krindle", "plonvit")}
SLOW_LINK = {"offline": False, "latency": 1500, "downloadThroughput": 250_000, "uploadThroughput": 125_000}
# Makes a page send the largest change allowed, from a model of noise, with the right masks or with none.
NOISE = """(withMasks) => import('./main.js').then(({phone}) => {
    window.train ??= phone.train;
    phone.train = (model, lines, invite, masks) => train(
        {...model, weights: model.weights.map(() => Math.random() - 0.5)},
        lines,
        {...invite, work: {...invite.work, learning_rate: 1e4}},
        withMasks ? masks : [],
    );
})"""
# Times the field and the strip, from the finger's lifting until they have changed.
STOPWATCH = """import('./main.js').then(({editor}) => {
    window.times = {key: [], strip: []};
    let lifted;
    addEventListener("pointerup", () => { lifted = performance.now(); }, true);
    addEventListener("pointerup", () => times.key.push(performance.now() - lifted));
    const show = editor.show;
    editor.show = (...given) => {
        show.apply(editor, given);
        if (lifted) times.strip.push(performance.now() - lifted);
        lifted = 0;
    };
})"""


@contextmanager
def serving(run, **settings):
    with tempfile.TemporaryDirectory() as folder, Programs(Path(folder)) as programs, chromium() as browser:
        server = programs.fedkeys("serve", run, port=0, out=Path(folder, "run"), **settings)
        link = link_of(server)
        server.folder, server.link = Path(folder, "run"), link
        yield server, lambda **more: Visitor(browser.new_context(**PHONE), link, **more)
        server.send_signal(signal.SIGINT)
        server.wait()


def folder_of(run):
    return public_run() if run == "public" else Path(run)


def population(tuning=False):
    return people_of(Path("none"), Config(corpus="chat", tuning=tuning))[1]


def held_out_text(tuning):
    """Give the tuning slice, or else all that the strangers typed, by which no setting was chosen."""
    people = population(tuning)
    texts = [owner.held_out for owner in people.owners] if tuning else people.strangers
    return [message for text in texts for message in text]


def accuracy_of(folder, messages):
    score = score_messages(OnnxModel.load(folder / "keyboard.onnx"), messages)
    return score.correct / score.symbols


def strangers(chars, tuning=False):
    """Draw messages of people whom no model met, or else of the tuning slice."""
    people = population(tuning)
    texts = (
        [each.messages for each in fleet_of(people)]
        if tuning
        else [map(bytes.decode, each) for each in people.strangers]
    )
    messages = [message for text in texts for message in text if len(message) <= 500]
    drawn = [messages[index] for index in np.random.default_rng(0).permutation(len(messages))]
    return drawn[: np.searchsorted(np.cumsum([*map(len, drawn)]), chars)]


def typing(run, chars, tuning):
    """Give the keys saved and the correction F of the page's keyboard and of the terminal's, with no own words."""
    messages, terminal = strangers(chars, tuning), Keyboard.load(folder_of(run))
    with serving(run, pause=1e6, workers=1) as (_, visit):
        keyboard = visit().page.evaluate_handle("import('./main.js').then((main) => ({is: main.keyboard}))")

        def suggest(text):
            return keyboard.evaluate("(keyboard, text) => keyboard.is.suggest(text, [])", text)["words"]

        def correct(text):
            context, _ = split_last_word(text)
            return context + keyboard.evaluate("(keyboard, text) => keyboard.is.correct(text, [])", text)

        for name, its_suggest, its_correct in (
            ("page", suggest, correct),
            ("terminal", terminal.suggest, terminal.correct),
        ):
            saved = type_all(messages, its_suggest)
            outcomes = correct_typos(its_correct, messages, np.random.default_rng(0))
            mended, wrong, missed = outcomes["mended"], outcomes["mangled"] + outcomes["changed"], outcomes["missed"]
            precision, recall = mended / (mended + wrong), mended / (mended + missed + outcomes["mangled"])
            score = f"F {harmonic_mean([precision, recall]):.3f} (precision {precision:.3f}, recall {recall:.3f})"
            print(f"{name}: {saved.savings:.1%} of {saved.chars:,} keys saved; correction {score}", flush=True)


def latency(run, chars, tuning):
    """Touch the keys of strangers' chat, with a slip in a tenth of the words, while the federation runs."""
    draw = np.random.default_rng(0)
    with serving(run) as (_, visit):
        visitor = visit()
        loaded = visitor.page.evaluate("import('./main.js').then((main) => main.phone.link.bytes.down)")
        loaded += sum(
            len(gzip.compress(request.response().body())) for request in visitor.requests if request.method == "GET"
        )
        print(f"The first load, with the model: {loaded / 1e6:.2f} MB")
        visitor.page.evaluate(STOPWATCH)
        for message in strangers(chars // 20, tuning):
            words = re.sub("[^a-z ,.]", "", message.lower()).split()
            for key in " ".join(
                mistyped(word, draw) if word.isalpha() and word[1:] and draw.random() < 0.1 else word for word in words
            ):
                visitor.touch(key)
                time.sleep(0.08)
            visitor.send("")
        for name, times in visitor.page.evaluate("times").items():
            median, high, highest = np.percentile(times, [50, 95, 99])
            print(f"{name}: median {median:.1f} ms, 95th percentile {high:.1f}, 99th {highest:.1f}, of {len(times)}")


def teaching(run, chars, tuning):
    """Have one visitor teach each word in five messages, and time how soon another is offered it."""
    with serving(run) as (_, visit):
        teacher, learner = visit(), visit()
        teacher.share()
        for word in WORDS[tuning]:
            if word == WORDS[tuning][-1]:
                slow = teacher.context.new_cdp_session(teacher.page)
                slow.send("Network.enable")
                slow.send("Network.emulateNetworkConditions", SLOW_LINK)
                print("On a slow link:")
            began = time.monotonic()
            for line in TEACHING:
                teacher.send(line.format(word))
            print(word, {before: offered_after(learner, before, word, began) for before in ("it is ", "")}, flush=True)


def offered_after(learner, before, word, began):
    while time.monotonic() < began + 180:
        learner.clear()
        learner.type(before + word[:3])
        if word in map(str.lower, learner.suggestions()):
            return f"{time.monotonic() - began:.0f} s"
        time.sleep(2)
    return "not in three minutes"


def accuracy(run, chars, tuning, visitors):
    """Score the start, and the model after 100 rounds in which the visitors never stop teaching made-up words."""
    held_out = held_out_text(tuning)
    with serving(run, rounds=100, pause=0) as (server, visit):
        class_, draw = [visit() for _ in range(visitors)], np.random.default_rng(0)
        for visitor in class_:
            visitor.share()
        while server.poll() is None:
            for visitor in class_:
                if visitor.page.text_content("#waiting") == "0":
                    word = "".join(
                        draw.choice(list(letters)) for letters in ("bfgz", "lr", "aeiou", "mnr", "bdk", "aiu", "pt")
                    )
                    visitor.field.press_sequentially("".join(f"{line.format(word)}\n" for line in TEACHING))
            time.sleep(0.5)
        counted = sum(int(visitor.page.text_content("#counted")) for visitor in class_)
        for name, folder in (("start", folder_of(run)), (f"100 rounds, with {counted} visitors' lines", server.folder)):
            print(f"{name}: {accuracy_of(folder, held_out):.2%}")


def classroom(run, chars, tuning):
    """Have thirty visitors, who have all turned sharing on, each send a message at once."""
    with serving(run) as (server, visit):
        class_ = [visit() for _ in range(30)]
        for visitor, message in zip(class_, strangers(chars), strict=False):
            visitor.share()
            visitor.field.fill("see you " + re.sub("[^a-z ]", "", message.lower())[:40])
        began, before = time.monotonic(), len(metrics(server.folder))
        for visitor in class_:
            visitor.touch("send")
        for visitor in class_:
            expect(visitor.page.locator("#counted")).to_have_text("1", timeout=180_000)
        rounds = metrics(server.folder)[before:]
        totals = sum(
            (Counter({name: each[name] for name in ("reported", "late", "rejected")}) for each in rounds), Counter()
        )
        print(f"All 30 were counted after {time.monotonic() - began:.0f} s and {len(rounds)} rounds: {dict(totals)}")


def rogue(run, chars, tuning):
    """Time an honest visitor's eight lines, alone and beside each kind of rogue."""
    held_out = held_out_text(tuning)
    with serving(run) as (server, visit):
        honest, poisoner = visit(), visit()
        honest.share()
        poisoner.share()
        flooder, staller = Client(server.link).join(), Client(server.link).join()

        def flood():
            for _ in range(20):
                flooder.ask("up", os.urandom(100_000))
                flooder.say("fetch", version=len(metrics(server.folder)), chunks=[0, 1, 2, 3])

        def poison(with_masks):
            poisoner.page.evaluate(NOISE, with_masks)
            if poisoner.page.text_content("#waiting") == "0":
                poisoner.field.press_sequentially("hello there\n")

        misdeeds = {
            "alone": lambda: None,
            "rubbish and floods": flood,
            "checks in, and never answers": lambda: staller.say("checkin", connection="one"),
            "noise under the right masks": lambda: poison(True),
            "noise without masks": lambda: poison(False),
        }
        for done, (name, misbehave) in enumerate(misdeeds.items(), 1):
            began, before = time.monotonic(), len(metrics(server.folder))
            honest.field.press_sequentially("see you there\n" * 8)
            while honest.page.text_content("#counted") != str(8 * done):
                misbehave()
                time.sleep(0.2)
            seconds, rounds = time.monotonic() - began, metrics(server.folder)[before:]
            lost = sum(not each["reported"] for each in rounds)
            scored = accuracy_of(server.folder, held_out[::3])
            print(f"{name}: {seconds:.0f} s, {len(rounds)} rounds, {lost} lost; accuracy {scored:.1%}", flush=True)
            staller.say("gone", connection="one")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["typing", "latency", "teaching", "accuracy", "classroom", "rogue"])
    parser.add_argument("run", nargs="?", default="public")
    parser.add_argument("--chars", type=int, default=30_000, help="how much text to type")
    parser.add_argument("--tuning", action="store_true", help="use the tuning slice")
    parser.add_argument("--visitors", type=int, default=2, help="for accuracy")
    given = parser.parse_args()
    more = [given.visitors] if given.measure == "accuracy" else []
    globals()[given.measure](given.run, given.chars, given.tuning, *more)


if __name__ == "__main__":
    main()

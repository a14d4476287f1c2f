// The message that is being written: keys, corrections and their undoing, and the strip of suggestions.

import { folded, opensSentence, splitLastWord } from "../keyboard/words.js";
import { element, setText } from "./dom.js";
import { Keys } from "./keys.js";

/** @typedef {import("../workers.js").Remote<typeof import("../keyboard/worker.js").functions>} Keyboard */

const HOLD_MS = 600;
const IN_A_WORD = /[\p{L}\p{M}\p{N}'’@/_#-]/u;
const CLOSING_MARK = /^[.,!?;)]$/;
/** What the browser calls the keys that aren't characters. @type {Record<string, string>} */
const INPUTS = { deleteContentBackward: "delete", insertLineBreak: "send" };

export class Editor {
  /** @param {Keyboard} keyboard @param {(text: string, kept: string[]) => void} onSend @param {(word: string) => void} onForget */
  constructor(keyboard, onSend, onForget) {
    this.keyboard = keyboard;
    this.onSend = onSend;
    this.onForget = onForget;
    this.field = /** @type {HTMLTextAreaElement} */ (element("field"));
    this.keys = new Keys((key, touch) => this.press(key, touch));
    /** One for each character of the field. @type {import("../keyboard/typos.js").Touches} */
    this.touches = [];
    /** The words whose correction was taken back. @type {string[]} */
    this.kept = [];
    /** What the last key left, for the next to undo or to build on.
     * @type {{correction?: {start: number, typed: string}, space?: "added" | "typed"}} */
    this.last = {};
    this.correcting = Promise.resolve();
    /** @type {Promise<void> | null} */
    this.sending = null;
    this.suggesting = false;
    /** Three for words, and one for an emoji. */
    this.slots = [...element("strip").querySelectorAll("button")];
    this.listen();
    this.changed();
  }

  get before() {
    return this.field.value.slice(0, this.field.selectionStart);
  }

  listen() {
    const field = this.field;
    field.onbeforeinput = (event) => {
      const isCharacter = event.inputType === "insertText" && event.data?.length === 1;
      const key = isCharacter ? event.data : INPUTS[event.inputType];
      if (!key) return;
      event.preventDefault();
      this.press(key);
    };
    // A paste, a dead key or a moved caret: what was known of the last keys no longer holds.
    field.oninput = field.onclick = () => {
      this.touches = [];
      this.last = {};
      this.changed();
    };
    field.onkeydown = (event) => {
      const atEnd = this.before === field.value;
      if (event.key === "ArrowRight" && atEnd && !this.slots[1].inert) this.slots[1].click();
      else if (/^(Arrow|Home|End)/.test(event.key)) setTimeout(() => field.click());
    };
    addEventListener("keydown", (event) => {
      const isTyping = /^\S$/.test(event.key) && !event.ctrlKey && !event.metaKey;
      if (isTyping && !document.querySelector("dialog[open]")) field.focus();
    });
    for (const button of this.slots) {
      const isEmoji = button.matches(".emoji");
      button.onclick = () => (isEmoji ? this.press(button.textContent) : this.take(button.textContent));
      // Holding a word forgets it. iOS has no event for that.
      button.onpointerdown = () => {
        const timer = setTimeout(this.onForget, HOLD_MS, button.textContent);
        button.onpointerup = button.onpointerleave = () => clearTimeout(timer);
      };
    }
    element("send").onclick = () => this.press("send");
    for (const id of ["keyboard", "send"]) {
      element(id).onmousedown = (event) => {
        event.preventDefault(); // the field keeps its caret
        field.focus();
      };
    }
    element("keyboard").oncontextmenu = (event) => event.preventDefault();
    addEventListener("resize", () => this.changed());
    field.focus();
  }

  /** @param {string} key @param {import("./keys.js").Touch} [touch] @returns {unknown} */
  press(key, touch) {
    if (this.sending) return this.sending.then(() => this.press(key, touch));
    const { before, last } = this;
    this.last = {};
    if (key === "send") this.sending = this.send();
    else if (key === "delete" && last.correction) this.undo(last.correction);
    else if (key === "delete") this.deleteBack();
    else if (key === " " && last.space === "added") this.last = { space: "typed" };
    else if (key === " " && last.space && /[\p{L}\p{N}] $/u.test(before)) this.write(before.length - 1, ". ");
    else if (CLOSING_MARK.test(key) && last.space === "added") this.writeWithSpace(before.length - 1, key);
    else this.type(key, touch);
    return this.changed();
  }

  /** @param {string} key @param {import("./keys.js").Touch} [touch] */
  type(key, touch) {
    const [start, endsWord] = [this.before.length, !IN_A_WORD.test(key)];
    if (endsWord) this.correct(key);
    this.write(start, key);
    this.touches[start] = touch;
    if (key === " ") this.last.space = "typed";
  }

  /** Corrects the word before the caret. The key that ended it shows at once, and the correction follows. @param {string} ending */
  correct(ending) {
    const { before, field, last } = this;
    const [context, typed] = splitLastWord(before);
    if (!typed || this.kept.includes(typed)) return;
    const answer = this.keyboard.correct(before, this.touches);
    const length = field.value.length;
    this.correcting = Promise.all([answer, this.correcting]).then(([meant]) => {
      // Corrections that came meanwhile have moved the word.
      const start = field.value.lastIndexOf(typed + ending, context.length + (field.value.length - length));
      if (meant === typed || start < 0) return;
      field.setRangeText(meant, start, start + typed.length, "preserve");
      this.touches.splice(start, typed.length, ...Array(meant.length));
      last.correction = { start, typed };
      setText(element("announcer"), `Corrected to ${meant}. Backspace undoes it.`);
      this.changed();
    });
  }

  /** @param {{start: number, typed: string}} correction */
  undo({ start, typed }) {
    this.write(start, typed);
    this.kept.push(typed);
    setText(element("announcer"), `Back to ${typed}.`);
  }

  deleteBack() {
    const { selectionStart, selectionEnd } = this.field;
    const character = [...new Intl.Segmenter().segment(this.before)].at(-1);
    this.write(selectionStart < selectionEnd ? selectionStart : (character?.index ?? 0), "");
  }

  /** Puts a word in place of the one that the caret is in. @param {string} word */
  take(word) {
    const [context] = splitLastWord(this.before);
    const rest = this.field.value.slice(this.field.selectionEnd).match(/^[\p{L}']* ?/u)?.[0] ?? "";
    this.field.selectionEnd += rest.length;
    this.writeWithSpace(context.length, /[.,!?;:)\p{Emoji_Presentation}]$/u.test(context) ? ` ${word}` : word);
    this.changed();
  }

  async send() {
    this.correct("");
    await this.correcting;
    const text = this.field.value.normalize().replace(/\s+/g, " ").trim();
    const kept = this.kept.filter((word) => folded(text).includes(folded(word)));
    this.field.value = "";
    this.touches = [];
    this.kept = [];
    this.last = {};
    this.sending = null;
    if (text) this.onSend(text, kept);
    this.changed();
  }

  /** Replaces all from `start` to the caret. @param {number} start @param {string} text */
  write(start, text) {
    const end = this.field.selectionEnd;
    if (this.field.value.length - (end - start) + text.length > this.field.maxLength) return;
    this.field.setRangeText(text, start, end, "end");
    this.touches.splice(start, end - start, ...Array(text.length));
  }

  /** @param {number} start @param {string} text */
  writeWithSpace(start, text) {
    this.write(start, `${text} `);
    this.last = { space: "added" };
  }

  changed() {
    this.suggest(); // first, so that the worker thinks while the field is laid out
    const field = this.field;
    field.style.height = "auto";
    field.style.height = `${field.scrollHeight}px`;
    if (this.before === field.value) field.scrollTop = field.scrollHeight;
    element("send").toggleAttribute("disabled", !field.value.trim());
    this.keys.expectCapital(opensSentence(this.before));
  }

  /** Asks for one text at a time, so that a slow phone skips the keys that it has fallen behind. */
  async suggest() {
    if (this.suggesting) return;
    this.suggesting = true;
    const before = this.before;
    const { words, meant, emoji } = await this.keyboard.suggest(before, this.touches).finally(() => {
      this.suggesting = false;
    });
    if (before !== this.before) return void this.suggest();
    const typed = splitLastWord(before)[1];
    const correction = meant !== typed && !this.kept.includes(typed) ? meant : "";
    this.keys.expectCorrection(correction);
    this.show(words, correction, emoji);
  }

  /** The likeliest word stands in the middle, under either thumb.
   * @param {string[]} words @param {string} correction @param {string} [emoji] */
  show(words, correction, emoji) {
    for (const [slot, text = ""] of [words[1], words[0], words[2], emoji].entries()) {
      const button = this.slots[slot];
      setText(button, text);
      button.inert = !text;
      button.classList.toggle("correction", text === correction);
    }
  }
}

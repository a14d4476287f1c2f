// All that the page keeps, in the browser's own storage. Every tab reads it afresh, so none undoes another's change.

import { randomName } from "./phone/wire.js";

/** @typedef {{id: string, text: string, sentBy?: string}} Line */
/**
 * @typedef {object} Profile
 * @property {string[]} messages Oldest first, without secrets.
 * @property {string[]} added Words whose correction the owner took back.
 * @property {number[]} forgotten A checksum of each forgotten word.
 */
/** @typedef {{format: number, secret: string, profile: Profile, sharesWith: string, lines: Line[]}} Stored */

const KEY = "fedkeys";
const FORMAT = 1;
const MOST_MESSAGES = 2_000;
// A line teaches most in a report of its own, so lines go together only when many wait.
const REPORTS_FOR_ALL = 8;

export class Store {
  /** @param {() => void} onChange */
  constructor(onChange) {
    this.onChange = onChange;
    this.tab = randomName();
    /** @type {Stored} */
    this.data = { format: FORMAT, secret: randomName(), profile: emptyProfile(), sharesWith: "", lines: [] };
    /** Whether the browser keeps what is learned beyond this page's life. */
    this.lasts = true;
    this.read();
    this.write();
    addEventListener("storage", () => {
      this.read();
      onChange();
    });
  }

  get secret() {
    return this.data.secret;
  }

  /** Consent is for one run, since another server may come to have the same address. @param {string} instance */
  sharesWith(instance) {
    return instance !== "" && this.data.sharesWith === instance;
  }

  /** Turns sharing on for a run, or off with "". Either way, whatever waited is withdrawn. @param {string} instance */
  shareWith(instance) {
    this.change((data) => Object.assign(data, { sharesWith: instance, lines: [] }));
  }

  /** Learns a message's pieces, and gives the lines that now wait. @param {string[]} pieces @param {string[]} added @param {string} instance */
  learn(pieces, added, instance) {
    this.read();
    // A page that hasn't reached its server yet can't tell which run that is.
    const shares = this.sharesWith(instance || this.data.sharesWith);
    const lines = shares ? pieces.map((text) => ({ id: randomName(), text })) : [];
    this.change(({ profile, lines: waiting }) => {
      profile.messages = [...profile.messages, ...pieces].slice(-MOST_MESSAGES);
      profile.added = [...new Set([...profile.added, ...added])];
      waiting.push(...lines);
    });
    return lines;
  }

  /** @param {number} checksum @param {(text: string) => string[]} without Gives a text's pieces around the word. */
  forget(checksum, without) {
    this.change((data) => {
      data.profile.forgotten.push(checksum);
      data.profile.messages = data.profile.messages.flatMap(without);
      data.profile.added = data.profile.added.flatMap(without);
      data.lines = data.lines.filter(({ text }) => without(text)[0] === text);
    });
  }

  forgetEverything() {
    this.change((data) => Object.assign(data, { profile: emptyProfile(), sharesWith: "", lines: [] }));
  }

  get waiting() {
    return this.data.lines.filter((line) => !line.sentBy || line.sentBy === this.tab);
  }

  /** Gives the lines for the next report. */
  nextLines() {
    const unsent = this.data.lines.filter((line) => !line.sentBy);
    return unsent.slice(0, Math.ceil(unsent.length / REPORTS_FOR_ALL));
  }

  /** Marks lines as sent, if they all still wait. Unless `settle` says otherwise, they never go again. @param {Line[]} lines */
  markSent(lines) {
    this.read();
    const waiting = this.waiting.filter(({ id }) => lines.some((line) => line.id === id));
    if (waiting.length < lines.length) return false;
    for (const line of waiting) line.sentBy = this.tab;
    this.write();
    return true;
  }

  /** Ends the wait for an outcome. The lines that were sent either wait again, or are done with. @param {boolean} again */
  settle(again) {
    this.change((data) => {
      for (const line of data.lines) if (again && line.sentBy === this.tab) line.sentBy = undefined;
      data.lines = data.lines.filter((line) => !line.sentBy);
    });
  }

  /** @param {(data: Stored) => unknown} edit */
  change(edit) {
    this.read();
    edit(this.data);
    this.write();
    this.onChange();
  }

  read() {
    try {
      const stored = this.lasts ? JSON.parse(localStorage.getItem(KEY) ?? "null") : null;
      if (stored?.format === FORMAT) this.data = stored;
      else if (stored) this.lasts = false; // a later release's, which is left as it is
    } catch {
      this.lasts = false;
    }
  }

  write() {
    try {
      if (this.lasts) localStorage.setItem(KEY, JSON.stringify(this.data));
    } catch {
      this.lasts = false;
    }
  }
}

/** @returns {Profile} */
function emptyProfile() {
  return { messages: [], added: [], forgotten: [] };
}

// A language's words: how likely each is in a context, and which lie near a typo. tables.py writes its file.

import { baseOf, typoChance } from "./typos.js";
import { best, folded, WORDS } from "./words.js";

/**
 * @typedef {{language: string, words: string[], frequencies: number[], usual: number[], checked: number[],
 *   capitals: string[], obscene: string[], rare: string[], rarities: number[],
 *   followers: Record<string, number[]>, emoji: string[], fitting: Record<string, string>}} Tables
 */

const FREQUENCY_SHARE = 0.17;
const SHORTLIST = 100;
/** @param {number} decibels */
const probabilityOf = (decibels) => 10 ** (-decibels / 10);

export class Dictionary {
  /** @param {Partial<Tables>} tables Until they have come, no word is listed. */
  constructor(tables = {}) {
    this.language = tables.language;
    this.words = tables.words ?? [];
    this.frequencies = Float32Array.from(tables.frequencies ?? [], probabilityOf);
    this.usual = Float32Array.from(tables.usual ?? [], probabilityOf);
    this.checked = Uint8Array.from(tables.checked ?? []);
    this.capitals = new Map(tables.capitals?.map((form) => [folded(form), form]));
    this.obscene = new Set(tables.obscene);
    this.rare = new Map(tables.rare?.map((word, index) => [word, probabilityOf(tables.rarities?.[index] ?? 0)]));
    this.followers = new Map(Object.entries(tables.followers ?? {}));
    /** The commonest first. */
    this.emoji = tables.emoji ?? [];
    /** The emoji to offer after a word. */
    this.fitting = new Map(Object.entries(tables.fitting ?? {}));
    this.bags = new Int32Array(2 * this.words.length);
    for (const [index, word] of this.words.entries()) this.bags.set(bagOf(word), 2 * index);
    this.indices = Uint32Array.from(this.words.keys());
    this.commonestOfAll = best(this.indices, (index) => this.frequencies[index], SHORTLIST);
    this.context = "\0";
    /** The followers of the last word, and of the last two. @type {{shares: Map<number, number>, rest: number}[]} */
    this.rows = [];
  }

  /** Moves to where a word begins. @param {string} context */
  read(context) {
    if (context === this.context) return;
    this.context = context;
    const sentence = folded(context.slice(-100)).split(/[.!?]/).at(-1) ?? "";
    const history = ["<s>", ...(sentence.match(WORDS) ?? [])].slice(-2);
    this.rows = history.map((_, index) => this.row(history.slice(-index - 1).join(" ")));
  }

  /** The word's share of all text, or 0 if it isn't listed. @param {string} word */
  frequency(word) {
    return this.frequencies[this.indexOf(word)] ?? 0;
  }

  /** The word's share of all text, even if it is too rare to offer. A misspelling has none. @param {string} word */
  attested(word) {
    return this.frequency(word) || (this.rare.get(word) ?? 0);
  }

  /** Whether a list of right spellings has it. Slang and most names are only counted. @param {string} word */
  isChecked(word) {
    return this.checked[this.indexOf(word)] === 1;
  }

  /** A word that no list has, such as one that a visitor taught, is judged by the words in it. @param {string} word */
  isObscene(word) {
    if (this.frequency(word)) return this.obscene.has(word);
    return [...this.obscene].some((listed) => listed.length > 3 && word.includes(listed));
  }

  /** How the word is written in mid-sentence. @param {string} word */
  form(word) {
    return this.capitals.get(word) ?? word.replace(/^[^']+/, (stem) => this.capitals.get(stem) ?? stem);
  }

  /** Gives a word's probability here, and how many times likelier than usual that is. @param {string} word */
  entry(word) {
    const index = this.indexOf(word);
    return index < 0 ? { probability: 0, lift: 1 } : this.entryAt(index);
  }

  /** Gives the likeliest words that begin with `typed`, and the probability of all that do. @param {string} typed @param {number} count */
  completions(typed, count) {
    const fitting = new Set(this.commonest(typed, 2 * count).map((word) => this.place(word)));
    for (const { shares } of this.rows) {
      for (const index of shares.keys()) if (this.words[index].startsWith(typed)) fitting.add(index);
    }
    let mass = 0;
    for (const index of fitting) mass += this.entryAt(index).probability;
    const likeliest = best(fitting, (index) => this.entryAt(index).probability, count);
    return { words: likeliest.map((index) => this.words[index]), mass };
  }

  /** Gives the commonest words that begin with `typed`, whatever the context. @param {string} typed @param {number} count */
  commonest(typed, count) {
    const fitting = typed
      ? this.indices.subarray(this.place(typed), this.place(`${typed}\uffff`))
      : this.commonestOfAll;
    return best(fitting, (index) => this.frequencies[index], count).map((index) => this.words[index]);
  }

  /** The checked words that `typed` becomes with an apostrophe among its last letters. @param {string} typed */
  withApostrophe(typed) {
    const places = [1, 2, 3, 5].filter((back) => back < typed.length);
    return places
      .map((back) => `${typed.slice(0, -back)}'${typed.slice(-back)}`)
      .filter((word) => this.isChecked(word));
  }

  /** Gives the words within two slips, each with the chance that it comes out so. @param {string} typed @param {import("./typos.js").Touches} touches */
  near(typed, touches) {
    const slips = typed.length <= 3 ? 1 : 2;
    const [once, twice] = bagOf(typed);
    const close = [];
    for (let index = 0; index < this.words.length; index++) {
      const first = this.bags[2 * index];
      const second = this.bags[2 * index + 1];
      const lost = ones(first & ~once) + ones(second & ~twice);
      if (lost > slips) continue;
      const distance = Math.max(lost, ones(once & ~first) + ones(twice & ~second));
      if (distance > slips) continue;
      const promise = Math.log(this.frequencies[index]) - 5 * distance + (this.words[index][0] === typed[0] ? 4 : 0);
      close.push({ word: this.words[index], promise });
    }
    const shortlist = best(close, ({ promise }) => promise, SHORTLIST);
    const chances = new Map(shortlist.map(({ word }) => [word, typoChance(word, typed, touches, slips)]));
    return new Map([...chances].filter(([word, chance]) => chance > 0 && word !== typed));
  }

  /** @param {number} index */
  entryAt(index) {
    const here = this.rows.reduce(
      (shorter, { shares, rest }) => (shares.get(index) ?? 0) + rest * shorter,
      this.usual[index],
    );
    const probability = (1 - FREQUENCY_SHARE) * here + FREQUENCY_SHARE * this.frequencies[index];
    return { probability, lift: here / this.usual[index] };
  }

  /** @param {string} history */
  row(history) {
    const numbers = this.followers.get(history) ?? [];
    const shares = new Map();
    let rest = 1;
    for (let place = 0, index = 0; place < numbers.length / 2; place++) {
      index += numbers[place];
      shares.set(index, probabilityOf(numbers[numbers.length / 2 + place]));
      rest -= shares.get(index);
    }
    return { shares, rest: Math.max(rest, 0.05) };
  }

  /** @param {string} word */
  indexOf(word) {
    const index = this.place(word);
    return this.words[index] === word ? index : -1;
  }

  /** Where a word stands, or would. @param {string} word */
  place(word) {
    let [low, high] = [0, this.words.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.words[middle] < word) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}

/** A word's letters as bits: for a letter's first time, and for its second. A slip changes two at most. @param {string} word */
function bagOf(word) {
  let once = 0;
  let twice = 0;
  for (const letter of word.replaceAll("'", "")) {
    const bit = 1 << (baseOf(letter).charCodeAt(0) % 32);
    twice |= once & bit;
    once |= bit;
  }
  return [once, twice];
}

/** Counts the bits that are set. @param {number} bits */
function ones(bits) {
  const pairs = bits - ((bits >>> 1) & 0x55555555);
  const nibbles = (pairs & 0x33333333) + ((pairs >>> 2) & 0x33333333);
  return Math.imul((nibbles + (nibbles >>> 4)) & 0x0f0f0f0f, 0x01010101) >>> 24;
}

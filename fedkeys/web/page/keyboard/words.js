// What a word is, and how it is written.

import { crc32, utf8 } from "../phone/wire.js";
import { rules } from "./rules.js";

const { WORD, UNFINISHED, TOKEN, SENTENCE_OVER, LONGEST_WORD } = rules.words;
const WHOLE_WORD = new RegExp(`^(?:${WORD.source})$`, "u");
const LAST_WORD = new RegExp(`(?:${UNFINISHED.source})$`, "u");

/** @param {RegExp} pattern */
export const everywhere = (pattern) => new RegExp(pattern, `${pattern.flags}g`);
export const WORDS = everywhere(WORD);
const TOKENS = everywhere(TOKEN);

/** @param {string} word */
export const folded = (word) => word.toLowerCase().replaceAll("’", "'").replaceAll("ß", "ss");
/** @param {string} text */
export const isWord = (text) => WHOLE_WORD.test(text);
/** @param {string} word */
export const isLower = (word) => word === word.toLowerCase();
/** @param {string} word */
export const isShouted = (word) => word.length > 1 && word === word.toUpperCase() && !isLower(word.slice(1));
/** @param {string} word */
export const capitalised = (word) => (isLower(word) ? word.slice(0, 1).toUpperCase() + word.slice(1) : word);
/** @param {string} context */
export const opensSentence = (context) => SENTENCE_OVER.test(context.slice(-LONGEST_WORD));
/** Words and marks, after two that stand for the message's start. @param {string} text */
export const tokensOf = (text) => ["^", "^", ...(text.match(TOKENS) ?? [])];
/** Stands for a forgotten word, and for its forms with an apostrophe. @param {string} word */
export const checksumOf = (word) => crc32(utf8(folded(word).replace(/'(?!t$).*/, "")));

/** Gives the text before the word that it ends in, and as much of that word as there is. @param {string} text */
export function splitLastWord(text) {
  const typed = text.slice(-2 * LONGEST_WORD).match(LAST_WORD)?.[0] ?? "";
  return [text.slice(0, text.length - typed.length), typed];
}

/** Writes a word with the capitals that its typist used. A name keeps its own. @param {string} typed @param {string} word */
export function casedLike(typed, word) {
  if (isShouted(typed)) return word.toUpperCase();
  if (!isLower(typed.slice(0, 1))) return capitalised(word);
  return isShouted(word) ? word.toLowerCase() : word;
}

/** Cuts a text where it has a NUL, and gives the pieces that hold a word or an emoji. @param {string} text */
export function piecesOf(text) {
  const pieces = text.split("\0").map((piece) => piece.trim());
  return pieces.filter((piece) => WORD.test(piece) || rules.words.EMOJI.test(piece));
}

/** @param {string} text @param {number[]} forgotten */
export function withoutForgotten(text, forgotten) {
  return piecesOf(text.replace(WORDS, (word) => (forgotten.includes(checksumOf(word)) ? "\0" : word)));
}

/** Gives the items with the highest scores, best first. @template T @param {Iterable<T>} items @param {(item: T) => number} score */
export function best(items, score, count = 1) {
  /** @type {{item: T, value: number}[]} */
  const kept = [];
  for (const item of items) {
    const value = score(item);
    if (kept.length === count && value <= kept[count - 1].value) continue;
    const place = kept.findIndex((other) => value > other.value);
    kept.splice(place < 0 ? kept.length : place, 0, { item, value });
    if (kept.length > count) kept.pop();
  }
  return kept.map(({ item }) => item);
}

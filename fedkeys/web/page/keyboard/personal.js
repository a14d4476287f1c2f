// The owner's own words and short phrases, favouring the recent. It is counted afresh from the stored messages.

import { rules } from "./rules.js";
import { best, checksumOf, everywhere, folded, isWord, tokensOf } from "./words.js";

const { HALF_LIFE_MESSAGES, RECENT_MESSAGES, RECENT_DECAY, TIMES_TO_LEARN } = rules.personal;
const { SHARES, DOUBTS, RECENT_SHARE } = rules.mix;

export class Personal {
  /** @param {import("../store.js").Profile} profile */
  constructor({ messages, added, forgotten }) {
    this.forgotten = new Set(forgotten);
    this.added = new Set(added.map(folded));
    /** The latest first. */
    this.emoji = (messages.join(" ").match(everywhere(rules.words.EMOJI)) ?? []).reverse();
    /** The weight of each folded word after each context. @type {Map<string, Map<string, number>>} */
    this.followers = new Map();
    /** How often each folded word was typed in each form. @type {Map<string, Map<string, number>>} */
    this.spellings = new Map();
    for (const [index, message] of messages.entries()) this.count(message, messages.length - 1 - index);
    for (const word of added) for (let time = 0; time < TIMES_TO_LEARN; time++) this.count(word, RECENT_MESSAGES);
  }

  /** @param {string} message @param {number} age */
  count(message, age) {
    const prose = message.split(" ").filter((run) => !rules.words.NOT_PROSE.test(run));
    const tokens = tokensOf(prose.join(" "));
    for (const [place, word] of tokens.entries()) {
      if (!isWord(word)) continue;
      const key = folded(word);
      for (const context of contextsOf(tokens[place - 2], tokens[place - 1])) {
        addTo(this.followers, context, key, 0.5 ** (age / HALF_LIFE_MESSAGES));
      }
      if (age < RECENT_MESSAGES) addTo(this.followers, "recent", key, RECENT_DECAY ** age);
      // A capital that opens a sentence says nothing about the word.
      const opens = "^.!?".includes(tokens[place - 1]) && word.slice(1) === key.slice(1);
      addTo(this.spellings, key, opens ? "" : word, 1);
    }
  }

  /** Gives the probability that the owner's text adds to each word that begins with `typed`. @param {string} context @param {string} typed */
  completions(context, typed) {
    const [beforeLast, last] = tokensOf(context.slice(-100)).slice(-2);
    const sources = contextsOf(beforeLast, last).map((name, order) => [name, SHARES[order], DOUBTS[order]]);
    if (typed) sources.push(["recent", RECENT_SHARE, 0]);
    /** @type {Map<string, number>} */
    const words = new Map();
    for (const [name, share, doubt] of sources) {
      const weights = [...(this.followers.get(name) ?? [])];
      const total = weights.reduce((sum, [, weight]) => sum + weight, doubt);
      const fitting = weights.filter(([word]) => word.startsWith(typed));
      for (const [word, weight] of best(fitting, (entry) => entry[1], rules.personal.WORDS_A_CONTEXT)) {
        words.set(word, (words.get(word) ?? 0) + (share * weight) / total);
      }
    }
    return words;
  }

  /** How often the owner typed a folded word. @param {string} word */
  times(word) {
    return [...(this.spellings.get(word)?.values() ?? [])].reduce((sum, times) => sum + times, 0);
  }

  /** How the owner usually writes a folded word in mid-sentence, if they ever did. @param {string} word */
  form(word) {
    const written = [...(this.spellings.get(word) ?? [])].filter(([form]) => form);
    return best(written, ([, times]) => times).at(0)?.[0];
  }

  /** @param {string} word */
  isForgotten(word) {
    return this.forgotten.has(checksumOf(word));
  }
}

/** @param {string} beforeLast @param {string} last */
function contextsOf(beforeLast, last) {
  return ["", folded(` ${last}`), folded(` ${beforeLast} ${last}`)];
}

/** @param {Map<string, Map<string, number>>} table @param {string} row @param {string} column @param {number} amount */
function addTo(table, row, column, amount) {
  const counts = table.get(row) ?? new Map();
  table.set(row, counts.set(column, (counts.get(column) ?? 0) + amount));
}

// The keyboard's thinking, in a thread of its own, so that a key never waits for its suggestions.

import { answer } from "../workers.js";
import { correct } from "./autocorrect.js";
import { Dictionary } from "./dictionary.js";
import { Personal } from "./personal.js";
import { Predictor } from "./predictor.js";
import { rules } from "./rules.js";
import { Search } from "./search.js";
import { folded, splitLastWord, WORDS } from "./words.js";

/** @import { Touches } from "./typos.js" */

const COMMON_EMOJI = 32;
const MOST_EMOJI = 800;
const predictor = new Predictor(new Dictionary());

export const functions = {
  async loadDictionary() {
    const response = await fetch("../dictionary.json");
    predictor.dictionary = new Dictionary(await response.json());
  },

  /** @param {import("../network.js").Model} model */
  useModel(model) {
    predictor.search = new Search(model);
    predictor.read(predictor.context);
  },

  /** Gives the owner's words that the dictionary lacks. @param {import("../store.js").Profile} profile */
  useProfile(profile) {
    const personal = new Personal(profile);
    predictor.personal = personal;
    const own = [...personal.spellings.keys()].filter((word) => !predictor.dictionary.frequency(word));
    return [...new Set([...personal.added, ...own.reverse()])].map((word) => personal.form(word) ?? word);
  },

  /** Gives the lines, and then each of their unlisted words on its own, which is how other keyboards look for one.
   * @param {string[]} lines */
  lessons(lines) {
    const words = new Set(folded(lines.join(" ")).match(WORDS));
    const { dictionary } = predictor;
    return [...lines, ...[...words].filter((word) => dictionary.language && !dictionary.frequency(word))];
  },

  /** Gives the emoji for the keys: the owner's latest, the commonest, and then more in Unicode's order. */
  emoji() {
    const { dictionary, personal } = predictor;
    const listed = dictionary.emoji.filter((emoji) => rules.words.EMOJI.test(emoji)).slice(0, MOST_EMOJI);
    return [...new Set([...personal.emoji, ...listed.slice(0, COMMON_EMOJI), ...listed.sort()])];
  },

  /** Gives up to three words and an emoji for the end of a text, and what a space would make of its last word.
   * @param {string} text @param {Touches} touches One for each character of the text. */
  suggest(text, touches) {
    const [context, typed] = splitLastWord(text);
    if (/\p{Nd}$/u.test(context) || typed.length > rules.words.LONGEST_WORD) return { words: [], meant: typed };
    const meant = functions.correct(text, touches);
    const emoji = predictor.dictionary.fitting.get(folded(splitLastWord(text.trimEnd())[1]));
    return { words: predictor.suggest(typed, touches.slice(context.length)), meant, emoji };
  },

  /** Gives what a space would make of a text's last word. @param {string} text @param {Touches} touches */
  correct(text, touches) {
    const [context, typed] = splitLastWord(text);
    predictor.read(context);
    return correct(predictor, typed, touches.slice(context.length));
  },
};
answer(functions);

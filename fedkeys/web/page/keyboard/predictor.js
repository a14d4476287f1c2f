// Which three words to show: the network's, the dictionary's and the owner's, mixed and ranked.
// docs/keyboard.md explains the steps. Before a model has come, the dictionary does without.

import { Personal } from "./personal.js";
import { rules } from "./rules.js";
import { NEIGHBOURS } from "./typos.js";
import { best, capitalised, casedLike, folded, isLower, opensSentence } from "./words.js";

/** @import { Touches } from "./typos.js" */
/** @typedef {Map<string, {word: string, probability: number}>} Candidates By folded word. */

const R = rules.with_dictionary;
const { TIMES_TO_LEARN } = rules.personal;
// The network stops reading a word once its say in the mixture is under this part of the dictionary's.
const NEGLIGIBLE_SAY = 0.05;
// However rare its start, an unlisted word isn't invented if the network is this sure of so many more letters.
const SURE_SHARE = 0.2;
const SURE_LETTERS = 2;

export class Predictor {
  /** @param {import("./dictionary.js").Dictionary} dictionary */
  constructor(dictionary) {
    this.dictionary = dictionary;
    this.personal = new Personal({ messages: [], added: [], forgotten: [] });
    /** @type {import("./search.js").Search | null} */
    this.search = null;
    this.context = "";
    /** What was shown for each beginning of the word that is being typed. @type {Map<string, string[]>} */
    this.shown = new Map();
  }

  /** Moves to where a word begins. @param {string} context */
  read(context) {
    if (context !== this.context) this.shown.clear();
    this.context = context;
    this.dictionary.read(context);
    this.search?.read(context);
  }

  /** @param {string} typed @param {Touches} touches */
  suggest(typed, touches) {
    const { candidates, mass } = this.withOwnWords(typed, this.sharedWords(typed, touches));
    const earlier = [...this.shown].filter(([begun]) => begun !== typed && typed.startsWith(begun));
    const passed = earlier.flatMap(([, words]) => words);
    const { WORTH, NEGLIGIBLE, OVERLOOKED, OVERLOOKED_LETTERS, SLOTS } = rules.strip;
    const worthy = [];
    for (const { word, probability } of candidates.values()) {
      const share = probability / mass;
      const begun = word.startsWith(typed);
      // Typing past a word says that it isn't the one, unless it is still very likely.
      const refused = begun && passed.includes(word) && !(typed.length >= OVERLOOKED_LETTERS && share > OVERLOOKED);
      const unwanted = refused || (typed && share < NEGLIGIBLE) || (word === typed && share <= 0.25);
      const lacking = Math.min(begun ? word.length - typed.length : typed.length, WORTH.length - 1);
      if ((share > 0.5 || !unwanted) && this.allows(word, typed)) {
        worthy.push({ word, share, worth: share * (share > 0.5 ? 1 : WORTH[lacking]) });
      }
    }
    const chosen = best(worthy, ({ worth }) => worth, SLOTS).sort((a, b) => b.share - a.share);
    const words = chosen.map(({ word }) => word);
    const taught = this.taughtWord(typed);
    if (taught && !words.includes(taught) && this.allows(taught, typed)) {
      // It goes before the words that would have it that the typist slipped.
      const slot = words.filter((word) => folded(word).startsWith(folded(typed))).length;
      words.splice(Math.min(slot, SLOTS - 1), 0, taught);
      words.splice(SLOTS);
    }
    this.shown.set(typed, words);
    return words;
  }

  /** Whether a word may be offered. An obscenity must have been typed twice. @param {string} word @param {string} typed */
  allows(word, typed) {
    const key = folded(word);
    if (this.personal.isForgotten(word)) return false;
    return key === folded(typed) || !this.dictionary.isObscene(key) || this.personal.times(key) >= TIMES_TO_LEARN;
  }

  /** Gives the probability that a word comes next, by the network and the dictionary. @param {string} word */
  probability(word) {
    const { mixed, lift } = this.mixed(word);
    return mixed * lift ** R.LIFT;
  }

  /** Multiplies each word's chance of coming out as `typed` by its probability, for the best few. @param {string} typed @param {Map<string, number>} chances */
  weighed(typed, chances) {
    const likeliest = best(chances, ([key, chance]) => chance * this.dictionary.entry(key).probability, R.WORDS / 2);
    return likeliest.map(([key, chance]) => {
      const word = casedLike(typed, this.dictionary.form(key));
      return { word, probability: chance * this.probability(word) };
    });
  }

  /** @param {string} word */
  mixed(word) {
    const { probability, lift } = this.dictionary.entry(folded(word));
    const own = this.search?.probability(word, NEGLIGIBLE_SAY * R.WEIGHT * probability) ?? 0;
    return { mixed: (own + R.WEIGHT * probability) / (1 + R.WEIGHT), lift };
  }

  /** @param {string} typed @param {Touches} touches */
  sharedWords(typed, touches) {
    const listed = this.dictionary.completions(folded(typed), R.WORDS);
    const own = this.search?.completions(typed) ?? { words: new Map(), mass: 0 };
    let mass = (own.mass + R.WEIGHT * listed.mass) / (1 + R.WEIGHT);
    const scored = [];
    // The network is asked about a word as it was begun, since it would have to read any other from its start.
    const begun = listed.words.map((key) => typed + this.written(key, typed).slice(typed.length));
    for (const word of new Set([...begun, ...own.words.keys()])) {
      if (!this.dictionary.frequency(folded(word))) continue;
      const { mixed, lift } = this.mixed(word);
      const name = this.written(folded(word), typed);
      const form = typed && isLower(typed) && !isLower(name) ? name : word;
      scored.push({ word: form, mixed, score: mixed ** R.SHARPNESS * lift ** R.LIFT });
    }
    for (const [word, probability] of own.words) {
      const isInvented = probability < Math.exp(-R.FLEET_WORD_SURPRISE * (word.length + 1));
      if (isInvented || this.dictionary.frequency(folded(word))) continue;
      scored.push({ word, mixed: probability / (1 + R.WEIGHT), score: probability ** R.SHARPNESS * R.UNLISTED });
    }
    const unique = [...new Map(scored.sort((a, b) => a.score - b.score).map((each) => [folded(each.word), each]))];
    const found = unique.reduce((sum, [, { mixed }]) => sum + mixed, 0);
    const scale = Math.min(mass, found) / unique.reduce((sum, [, { score }]) => sum + score, 0);
    /** @type {Candidates} */
    const candidates = new Map(unique.map(([key, { word, score }]) => [key, { word, probability: score * scale }]));
    for (const meant of this.meantInstead(typed, touches, mass < R.UNLIKELY || listed.mass < R.UNLIKELY / 10)) {
      candidates.set(folded(meant.word), meant);
      mass += meant.probability;
    }
    return { candidates, mass };
  }

  /** Gives a word that only the network knows and is sure of. Phones teach it such a word on its own, so it is asked so.
   * @param {string} typed */
  taughtWord(typed) {
    if (!this.search || typed.length < R.TELLING_LETTERS) return undefined;
    const { words } = this.search.completions(folded(typed), this.search.alone, SURE_SHARE);
    const word = best(words, (entry) => entry[1]).at(0)?.[0] ?? "";
    const isNew = !this.dictionary.frequency(folded(word)) && word.length - typed.length >= SURE_LETTERS;
    return isNew ? casedLike(typed, word) : undefined;
  }

  /** Gives words that don't begin with `typed`, but may have come out so. @param {string} typed @param {Touches} touches @param {boolean} unlikely */
  meantInstead(typed, touches, unlikely) {
    const key = folded(typed);
    const chances = new Map(this.dictionary.withApostrophe(key).map((word) => [word, rules.typos.MISSING_MARK]));
    if (unlikely && key.length >= R.TELLING_LETTERS) {
      for (const [place, letter] of [...key].entries()) {
        for (const beside of NEIGHBOURS[letter] ?? []) {
          const chance = Math.min(touches[place]?.[beside] ?? rules.slips.LIKELIEST_SLIP, 1);
          const variant = key.slice(0, place) + beside + key.slice(place + 1);
          // The rest of such a word is yet to be typed, and a typo is likelier to be noticed at its end.
          for (const word of this.dictionary.commonest(variant, 2)) chances.set(word, chance / 5);
        }
      }
      for (const [word, chance] of this.dictionary.near(key, touches)) chances.set(word, chance);
    }
    return this.weighed(typed, new Map([...chances].filter(([word]) => !word.startsWith(key))));
  }

  /** @param {string} typed @param {{candidates: Candidates, mass: number}} shared */
  withOwnWords(typed, { candidates, mass }) {
    const begun = folded(typed);
    let added = 0;
    for (const [key, probability] of this.personal.completions(this.context, begun)) {
      const shared = candidates.get(key);
      const form = this.personal.form(key);
      const isNew = !shared && !this.dictionary.frequency(key) && this.personal.times(key) < TIMES_TO_LEARN;
      if (isNew) continue; // an unknown word that was typed once may be a slip
      const word = shared?.word ?? this.written(key, typed, form);
      candidates.set(key, { word, probability: probability + (shared?.probability ?? 0) });
      added += probability;
    }
    return { candidates, mass: mass + added };
  }

  /** Writes a folded word as it fits here. @param {string} key @param {string} typed */
  written(key, typed, form = this.dictionary.form(key)) {
    if (typed) return casedLike(typed, form);
    return opensSentence(this.context) ? capitalised(form) : form;
  }
}

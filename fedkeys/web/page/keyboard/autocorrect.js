// Chooses the word that is likeliest to have been meant, among which is the word as typed. See keyboard/autocorrect.py.

import { rules } from "./rules.js";
import { typoChance } from "./typos.js";
import { best, casedLike, folded, isLower, isWord, opensSentence } from "./words.js";

/** @import { Predictor } from "./predictor.js" */
/** @import { Dictionary } from "./dictionary.js" */
/** @import { Touches } from "./typos.js" */

const R = rules.autocorrect;
const { TIMES_TO_LEARN } = rules.personal;

/** Gives what should stand in place of the word that was typed where the predictor has read to.
 * @param {Predictor} predictor @param {string} typed @param {Touches} touches */
export function correct(predictor, typed, touches) {
  const { context, dictionary, personal } = predictor;
  const key = folded(typed);
  if (!isWord(typed) || R.NOT_PROSE.test(context.slice(-100)) || personal.added.has(key)) return typed;
  // Shift was let go a letter late, as in THe. IDs and TVs are plurals.
  const isLate = /^\p{Lu}{2}(?!s$)\p{Ll}+$/u.test(typed) && dictionary.frequency(key);
  if (!isLower(typed.slice(1))) return isLate ? casedLike(typed[0], dictionary.form(key)) : typed;
  const meant = withCapital(dictionary, likeliest(predictor, typed, touches));
  const times = personal.times(key);
  const onPurpose =
    folded(meant) === key ? personal.form(key) === typed : personal.times(folded(meant)) < R.USUAL_SLIP * times;
  return times >= TIMES_TO_LEARN && onPurpose ? typed : meant;
}

/** @param {Predictor} predictor @param {string} typed @param {Touches} touches */
function likeliest(predictor, typed, touches) {
  const { dictionary, personal } = predictor;
  const key = folded(typed);
  const [marked] = dictionary.withApostrophe(key);
  if (marked && (!dictionary.attested(key) || lostItsApostrophe(dictionary, key, marked))) {
    return casedLike(typed, dictionary.form(marked));
  }
  const isPossessive = key.endsWith("'s") && dictionary.attested(key.slice(0, -2));
  const isUsual = dictionary.isChecked(key) && (dictionary.frequency(key) > R.RARE || key.length < R.SHORT);
  if (isUsual || key.length === 1 || isPossessive || isDrawnOut(dictionary, key)) return typed;
  const near = dictionary.near(key, touches);
  const candidates = [...predictor.weighed(typed, near), ...twoWords(predictor, typed)];
  for (const word of personal.spellings.keys()) {
    const chance = word === key ? 0 : typoChance(word, key, touches, 1);
    if (chance && personal.times(word) >= TIMES_TO_LEARN && !dictionary.frequency(word)) {
      candidates.push({ word: casedLike(typed, personal.form(word) ?? word), probability: R.OWN_WORD * chance });
    }
  }
  const allowed = candidates.filter(({ word }) => word.split(" ").every((part) => predictor.allows(part, typed)));
  const [rival] = best(allowed, ({ probability }) => probability);
  return rival && rival.probability > asTyped(predictor, typed, rival.word, near) ? rival.word : typed;
}

/** Gives the probability that the word is meant just as it stands.
 * @param {Predictor} predictor @param {string} typed @param {string} rival @param {Map<string, number>} near */
function asTyped(predictor, typed, rival, near) {
  const { context, dictionary } = predictor;
  const probability = predictor.probability(typed);
  // Only the part of its count that slips of other words don't explain speaks for it.
  const slips = [...near].reduce((sum, [word, chance]) => sum + dictionary.frequency(word) * chance, 0);
  const attested = dictionary.attested(folded(typed));
  const share = attested || R.UNCOUNTED;
  const meant = share / (share + R.COUNTED_SLIPS * slips);
  const byLength = (typed.length > R.SHORT ? R.LONGER : R.SHORTER) ** Math.abs(typed.length - R.SHORT);
  const counted = R.IN_CHAT * Math.sqrt(share) * meant ** 3 * byLength;
  const mayBeName = !isLower(typed) && !opensSentence(context) && (attested || isLower(dictionary.form(folded(rival))));
  const caution = (mayBeName ? R.NAME : 1) * (context.endsWith("-") ? R.SUFFIX : 1);
  if (dictionary.isChecked(folded(typed))) return caution * R.SPELLED_RIGHT * probability;
  const spelling = Math.max(probability, R.A_LETTER ** (typed.length + 1));
  const doubt = dictionary.language === "en" ? 1 : R.NO_CHECKED_LIST;
  return caution * Math.max(probability * R.COUNTED_WORD, doubt * R.NEW_WORD * spelling ** R.TRUST, counted);
}

/** Two words without their space, or with a key from just above the space bar in its place.
 * @param {Predictor} predictor @param {string} typed */
function twoWords(predictor, typed) {
  const { dictionary } = predictor;
  const key = folded(typed);
  /** @param {string} part */
  const isWhole = (part) =>
    dictionary.isChecked(part) &&
    (part.length > 2 || /^[ai]$/.test(part) || (part.length > 1 && dictionary.frequency(part) > R.COMMON_WORD));
  const splits = [];
  for (let cut = 1; cut < key.length; cut++) {
    const first = key.slice(0, cut);
    splits.push({ first, second: key.slice(cut), chance: rules.typos.MISSING_SPACE });
    if (R.ABOVE_SPACE.includes(key[cut]))
      splits.push({ first, second: key.slice(cut + 1), chance: rules.typos.MISSING_SPACE / 5 });
  }
  const whole = splits.filter(({ first, second }) => isWhole(first) && isWhole(second));
  const likeliest = best(
    whole,
    (split) => dictionary.frequency(split.first) * dictionary.frequency(split.second) * split.chance,
    2,
  );
  return likeliest.map(({ first, second, chance }) => {
    const start = casedLike(typed, dictionary.form(first));
    dictionary.read(`${predictor.context}${start} `);
    const end = dictionary.entry(second).probability;
    dictionary.read(predictor.context);
    return { word: `${start} ${dictionary.form(second)}`, probability: predictor.probability(start) * end * chance };
  });
}

/** Chooses between its and it's. The fleet leaves out apostrophes too, so only the dictionary can tell.
 * @param {Dictionary} dictionary @param {string} key @param {string} marked */
function lostItsApostrophe(dictionary, key, marked) {
  const [without, withOne] = [key, marked].map((word) => dictionary.frequency(word) * dictionary.entry(word).lift);
  return dictionary.isChecked(key) && R.LOST_APOSTROPHE * withOne > without;
}

/** Whether letters were repeated for effect. Three where the word has two are a slip. @param {Dictionary} dictionary @param {string} key */
function isDrawnOut(dictionary, key) {
  if (/^.?(..)\1+.?$|(..)\2\2/.test(key)) return true;
  const once = key.replace(/(.)\1\1/, "$1$1");
  return once !== key && !(dictionary.isChecked(once) && key.at(-1) !== key.at(-2));
}

/** @param {Dictionary} dictionary @param {string} word */
function withCapital(dictionary, word) {
  const key = folded(word);
  return isLower(word) && dictionary.frequency(key) > R.KNOWN_NAME && !isLower(dictionary.form(key))
    ? casedLike(word, dictionary.form(key))
    : word;
}

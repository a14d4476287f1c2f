// How a word comes out wrong, as keyboard/typos.py has it, and with where each finger landed.

import { rules } from "./rules.js";

/** @typedef {(import("../ui/keys.js").Touch | undefined)[]} Touches One for each typed letter that was touched. */

const R = rules.typos;
/** @type {Record<string, string[] | undefined>} */
export const NEIGHBOURS = rules.slips.NEIGHBOURS;

/** @param {string} letter */
export const baseOf = (letter) => (letter > "z" ? letter.normalize("NFD")[0] : letter);
/** @param {string} letter @param {string} key */
const isBeside = (letter, key) => NEIGHBOURS[letter]?.includes(key);

/**
 * Gives the chance that `meant` comes out as `typed`, by its likeliest way with so many slips at most.
 * @param {string} meant @param {string} typed @param {Touches} touches @param {number} slips
 */
export function typoChance(meant, typed, touches, slips) {
  /** @param {number} m @param {number} t @param {number} left @returns {number} */
  function from(m, t, left) {
    const [letter, key, before] = [meant[m], typed[t], typed[t - 1]];
    if (letter === key) return letter ? from(m + 1, t + 1, left) : 1;
    if (letter === "'") return R.MISSING_MARK * from(m + 1, t, left);
    if (letter && baseOf(letter) === key) return R.MISSING_MARK * from(m + 1, t + 1, left);
    if (!left) return 0;
    const missing = letter === meant[m - 1] ? R.MISSING_TWIN : R.MISSING;
    const brushed = isBeside(before, key) || isBeside(letter, key) || key === "e";
    const extra = key === before ? R.DOUBLED : brushed ? R.EXTRA_NEIGHBOUR : R.ANY_EXTRA;
    const swapped = letter && key && letter === typed[t + 1] && key === meant[m + 1];
    return Math.max(
      letter ? missing * from(m + 1, t, left - 1) : 0,
      key ? extra * from(m, t + 1, left - 1) : 0,
      letter && key ? wrongKey(letter, key, touches[t]) * from(m + 1, t + 1, left - 1) : 0,
      swapped ? R.SWAPPED * from(m + 2, t + 2, left - 1) : 0,
    );
  }
  return from(0, 0, slips);
}

/** @param {string} letter @param {string} key @param {Touches[number]} touch */
function wrongKey(letter, key, touch) {
  const alike = R.ALIKE.some((/** @type {string} */ sounds) => sounds.includes(letter) && sounds.includes(key));
  const finger = touch ? Math.min(touch[letter] ?? 0, 1) : isBeside(letter, key) ? R.NEIGHBOUR : 0;
  return Math.max(finger, alike ? R.SOUNDS_ALIKE : R.ANY_OTHER_KEY);
}

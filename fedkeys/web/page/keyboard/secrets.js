// Keeps what looks like a password, a card number or a token out of all that is learned, as keyboard/secrets.py does.

import { rules } from "./rules.js";
import { everywhere, piecesOf } from "./words.js";

const R = rules.secrets;
const CODE_IS_GIVEN = new RegExp(`^(?:${R.CODE_IS_GIVEN.source})`, "u");
const SHORT_MEASURE = new RegExp(`^(?:${R.SHORT_MEASURE.source})$`, "u");
const EDGE = `[${R.PUNCTUATION.replace(/[[\]]/g, "\\$&")}]+`;
const EDGES = new RegExp(`^${EDGE}|${EDGE}$`, "gu");

export class SecretFilter {
  secretIsNext = false;
  /** How many more lines are taken for the secret if they are very short or hold a number. */
  watched = 0;

  /** Gives the pieces of a line that are left, and whether it held a secret. @param {string} line */
  withoutSecrets(line) {
    let safe = this.isAnnounced(line) ? "\0" : line.replace(/\S+/g, (chunk) => (looksSecret(chunk) ? "\0" : chunk));
    if (R.LONG_NUMBER.test(safe)) safe = safe.replace(/\p{Nd}+/gu, "\0");
    return { pieces: piecesOf(safe.replace(everywhere(R.SHORT_NUMBER), "\0")), hadSecret: safe.includes("\0") };
  }

  /** @param {string} line */
  isAnnounced(line) {
    const lower = line.toLowerCase().replaceAll("’", "'").replaceAll("ı", "i").replaceAll("ς", "σ");
    const plain = lower.normalize("NFKD").replace(/[\u0300-\u036f]/g, "");
    const hasNumber = R.SHORT_NUMBER.test(line);
    const isBare = hasNumber || line.trim().split(/\s+/).length <= 2;
    const awaited = this.secretIsNext || (this.watched > 0 && isBare);
    const codes = [...plain.matchAll(everywhere(R.CODE))];
    const hasPassword = R.PASSWORD.test(plain);
    const hasCode = codes.some((code) => hasNumber || CODE_IS_GIVEN.test(plain.slice(code.index + code[0].length)));
    this.secretIsNext = hasPassword || (hasCode && /[:=]\s*$/.test(plain));
    this.watched = hasPassword ? R.LINES_WATCHED : Math.max(this.watched - 1, Math.min(codes.length, 1));
    return awaited || hasPassword || hasCode;
  }
}

/** @param {string} chunk */
function looksSecret(chunk) {
  const core = chunk.replace(EDGES, "");
  if (!/\p{L}/u.test(core) || SHORT_MEASURE.test(core)) return false;
  if (/\p{Nd}/u.test(core)) return core.length >= 5;
  if (core.length > R.LONGEST_WORD && /^\p{ASCII}*$/u.test(core)) return true;
  return /[a-z][A-Z].*[a-z][A-Z]/.test(core) || R.SYMBOL_AMONG_LETTERS.test(core);
}

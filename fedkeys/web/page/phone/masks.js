// A phone's side of one masked round, as docs/masking.md has it, with the browser's own cryptography.

import { fromBase64, randomBytes, toBase64, utf8 } from "./wire.js";

/** @import { Bytes } from "./wire.js" */
/** @typedef {{channel: string, pairing: string, commitment: string}} PublicKeys */
/** @typedef {{key: Bytes, subtract: boolean}} Mask */
/** @typedef {Record<string, string>} BySeat */

export const FEWEST_REPORTS = 3;
export const HEAD_NUMBERS = 9;
const PRIME = 2n ** 255n - 19n;
// WebCrypto takes a private key only inside PKCS #8, and a public key is the agreement with the curve's base point.
const PKCS8_X25519 = fromBase64("MC4CAQAwBQYDK2VuBCIEIA==");
const BASE_POINT = toBase64(toBytes(9n));

/** Tells whether this browser has the cryptography. Plain HTTP across a network gets none. */
export async function canMask() {
  try {
    return Boolean(await new Masking().publicKeys());
  } catch {
    return false;
  }
}

export class Masking {
  /** The secrets serve for one assignment only. */
  constructor(channel = randomNumber(), pairing = randomNumber(), own = randomNumber()) {
    this.secrets = { channel, pairing, own };
    this.seat = 0;
    /** @type {Record<string, PublicKeys>} */
    this.neighbours = {};
    /** @type {Record<string, CryptoKey>} */
    this.channels = {};
    /** For each seat, a share of its own secret and then one of its pairing secret. @type {Record<string, Bytes>} */
    this.held = {};
  }

  /** @returns {Promise<PublicKeys>} */
  async publicKeys() {
    return {
      channel: toBase64(await agree(this.secrets.channel, BASE_POINT)),
      pairing: toBase64(await agree(this.secrets.pairing, BASE_POINT)),
      commitment: toBase64(await derive(toBytes(this.secrets.own), "commitment", 32)),
    };
  }

  /** Deals the shares, in a sealed box for each neighbour. @param {{seat: number, keys: Record<string, PublicKeys>}} _ */
  async deal({ seat: me, keys }) {
    const mine = Object.entries(await this.publicKeys());
    const seats = Object.keys(keys);
    const seated = mine.every(([name, key]) => keys[me]?.[/** @type {keyof PublicKeys} */ (name)] === key);
    insist(seated, "a neighbourhood without this phone");
    this.seat = me;
    this.neighbours = keys;
    this.insistOnEnough(seats.length);
    const polynomials = [this.secrets.own, this.secrets.pairing].map((secret) => [
      ...Array.from({ length: Math.floor(seats.length / 2) }, randomNumber),
      secret,
    ]);
    /** @type {BySeat} */
    const boxes = {};
    for (const seat of seats) {
      const values = polynomials.map((terms) =>
        terms.reduce((sum, term) => (sum * (BigInt(seat) + 1n) + term) % PRIME),
      );
      const shares = Uint8Array.from(values.flatMap((value) => [...toBytes(value)]));
      if (Number(seat) === me) {
        this.held[seat] = shares;
        continue;
      }
      const key = await derive(await agree(this.secrets.channel, keys[seat].channel), "channel", 16);
      this.channels[seat] = await crypto.subtle.importKey("raw", key, "AES-GCM", false, ["encrypt", "decrypt"]);
      const cipher = { name: "AES-GCM", iv: randomBytes(12), additionalData: utf8(`${me} to ${seat}`) };
      const sealed = await crypto.subtle.encrypt(cipher, this.channels[seat], shares);
      boxes[seat] = toBase64(Uint8Array.of(...cipher.iv, ...new Uint8Array(sealed)));
    }
    return boxes;
  }

  /** Opens the neighbours' boxes, and gives the phone's own mask and one for each sender. @param {BySeat} boxes */
  async masks(boxes) {
    this.insistOnEnough(Object.keys(boxes).length + 1);
    /** @type {Mask[]} */
    const masks = [{ key: await derive(toBytes(this.secrets.own), "own mask", 16), subtract: false }];
    for (const [seat, text] of Object.entries(boxes)) {
      const box = fromBase64(text);
      const cipher = { name: "AES-GCM", iv: box.slice(0, 12), additionalData: utf8(`${seat} to ${this.seat}`) };
      this.held[seat] = new Uint8Array(await crypto.subtle.decrypt(cipher, this.channels[seat], box.slice(12)));
      const pair = [this.seat, Number(seat)].sort((a, b) => a - b);
      const shared = await agree(this.secrets.pairing, this.neighbours[seat].pairing);
      masks.push({ key: await derive(shared, `mask ${pair.join(" ")}`, 16), subtract: pair[0] !== this.seat });
    }
    return masks;
  }

  /** Gives one share for each seat: of a survivor's own secret, and else of the pairing one. @param {number[]} seats */
  reveal(seats) {
    const survivors = new Set(seats.map(String));
    const known = seats.every((seat) => seat in this.held);
    insist(known, "a survivor that sent no shares");
    this.insistOnEnough(survivors.size);
    /** @type {BySeat} */
    const shares = {};
    for (const [seat, both] of Object.entries(this.held)) {
      shares[seat] = toBase64(survivors.has(seat) ? both.slice(0, 32) : both.slice(32));
    }
    return shares;
  }

  /** @param {number} phones */
  insistOnEnough(phones) {
    insist(phones >= Math.max(FEWEST_REPORTS, Object.keys(this.neighbours).length / 3), "too few phones");
  }
}

/** Adds or subtracts each mask's key stream, in place. @param {Bytes} report @param {Mask[]} masks @param {number} bits */
export async function applyMasks(report, masks, bits) {
  const [head, words] = numbersOf(report.buffer, bits);
  const zeros = new Uint8Array(report.length);
  for (const { key, subtract } of masks) {
    const cipher = await crypto.subtle.importKey("raw", key, "AES-CTR", false, ["encrypt"]);
    const counter = { name: "AES-CTR", counter: new Uint8Array(16), length: 128 };
    const [maskHead, maskWords] = numbersOf(await crypto.subtle.encrypt(counter, cipher, zeros), bits);
    const sign = subtract ? -1 : 1;
    for (let index = 0; index < head.length; index++) head[index] += BigInt(sign) * maskHead[index];
    for (let index = 0; index < words.length; index++) words[index] += sign * maskWords[index];
  }
}

/**
 * Views a report as its head and its words. Typed arrays wrap around, as the protocol wants.
 * @param {ArrayBuffer} buffer @param {number} bits @returns {[BigUint64Array, Int16Array | Int32Array]}
 */
export function numbersOf(buffer, bits) {
  const Words = bits === 16 ? Int16Array : Int32Array;
  return [new BigUint64Array(buffer, 0, HEAD_NUMBERS), new Words(buffer, 8 * HEAD_NUMBERS)];
}

/** @param {bigint} secret @param {string} publicKey */
async function agree(secret, publicKey) {
  const wrapped = Uint8Array.of(...PKCS8_X25519, ...toBytes(secret));
  const mine = await crypto.subtle.importKey("pkcs8", wrapped, "X25519", false, ["deriveBits"]);
  const theirs = await crypto.subtle.importKey("raw", fromBase64(publicKey), "X25519", true, []);
  return new Uint8Array(await crypto.subtle.deriveBits({ name: "X25519", public: theirs }, mine, 256));
}

/** @param {Bytes} secret @param {string} purpose @param {number} bytes */
async function derive(secret, purpose, bytes) {
  const key = await crypto.subtle.importKey("raw", secret, "HKDF", false, ["deriveBits"]);
  const recipe = { name: "HKDF", hash: "SHA-256", salt: new Uint8Array(), info: utf8(`fedkeys ${purpose}`) };
  return new Uint8Array(await crypto.subtle.deriveBits(recipe, key, 8 * bytes));
}

/** Twice the prime's bits make the remainder as good as uniform. */
function randomNumber() {
  return randomBytes(64).reduce((number, byte) => (number << 8n) + BigInt(byte), 0n) % PRIME;
}

/** @param {bigint} number */
function toBytes(number) {
  return Uint8Array.from({ length: 32 }, (_, place) => Number((number >> BigInt(8 * place)) & 255n));
}

/** @param {boolean} condition @param {string} otherwise */
function insist(condition, otherwise) {
  if (!condition) throw new Error(otherwise);
}

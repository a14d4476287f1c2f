// The protocol's messages and transfers, as docs/protocol.md has them.

/** @typedef {Uint8Array<ArrayBuffer>} Bytes */
/** @typedef {{run: string, instance: string, epoch: number}} Stamp */
/** @typedef {{type: string, [field: string]: any}} Message */
/** @typedef {{encoding: string, size: number, crc32: number}} Transfer */
/** @typedef {{version: number, tensors: import("../network.js").Tensor[], transfer: Transfer}} ModelRef */
/**
 * @typedef {{learning_rate: number, epochs: number, batch_size: number | null, window: number,
 *   max_examples: number | null, clip: number | null, proximal: number}} Work
 * @typedef {{invited: number, bits: number, max_norm: number, max_weight: number, max_value: number,
 *   strict: boolean}} Scale
 * @typedef {{assignment: number, round: number, model: ModelRef, work: Work, scale: Scale, max_norm: number,
 *   max_weight: number, boost: number, usual_steps: number | null}} Invite
 */

export const CHUNK_BYTES = 120_000;
const BLOCK = 128;
const CRC_TABLE = Uint32Array.from({ length: 256 }, (_, byte) => {
  let value = byte;
  for (let bit = 0; bit < 8; bit++) value = (value >>> 1) ^ (value & 1 ? 0xedb88320 : 0);
  return value;
});

/** @param {string} text */
export const utf8 = (text) => new TextEncoder().encode(text);
/** @param {Bytes} bytes */
export const toBase64 = (bytes) => btoa(String.fromCharCode(...bytes));
/** @param {string} text */
export const fromBase64 = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
/** @param {number} count */
export const randomBytes = (count) => crypto.getRandomValues(new Uint8Array(count));
export const randomName = () => toBase64(randomBytes(18)).replace(/\W/g, "_");

/** @param {Bytes} bytes */
export function crc32(bytes) {
  let crc = -1;
  for (let index = 0; index < bytes.length; index++) crc = CRC_TABLE[(crc ^ bytes[index]) & 255] ^ (crc >>> 8);
  return ~crc >>> 0;
}

/** Puts a model's chunks together, in whatever order they come. */
export class Download {
  /** @param {ModelRef} ref */
  constructor(ref) {
    this.ref = ref;
    this.data = new Uint8Array(ref.transfer.size);
    this.missing = new Set(Array(Math.ceil(ref.transfer.size / CHUNK_BYTES)).keys());
    /** @type {import("../network.js").Model | null} */
    this.model = null;
  }

  get request() {
    return { type: "fetch", version: this.ref.version, chunks: [...this.missing] };
  }

  /** Takes a chunk, and gives the model once it is whole. @param {Message} chunk */
  add(chunk) {
    if (chunk.of !== this.ref.version || !this.missing.delete(chunk.index)) return null;
    this.data.set(fromBase64(chunk.data), chunk.index * CHUNK_BYTES);
    if (this.missing.size) return null;
    if (crc32(this.data) !== this.ref.transfer.crc32) throw new Error("the model's checksum is wrong");
    this.model = { tensors: this.ref.tensors, weights: decode(this.data, this.ref.transfer.encoding) };
    return this.model;
  }
}

/** @param {Bytes} data @param {string} encoding */
function decode(data, encoding) {
  if (encoding === "fp32") return new Float32Array(data.buffer);
  const blocks = data.length / (4 + BLOCK);
  const scales = new Float32Array(data.buffer, 0, blocks);
  const weights = new Float32Array(new Int8Array(data.buffer, 4 * blocks));
  for (let index = 0; index < weights.length; index++) weights[index] *= scales[Math.floor(index / BLOCK)];
  return weights;
}

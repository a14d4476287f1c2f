// From a model and some lines to a masked report. A worker does this, so that the keys never wait.

import { BOUNDARY, Network } from "../network.js";
import { applyMasks, HEAD_NUMBERS, numbersOf } from "./masks.js";
import { crc32, utf8 } from "./wire.js";

/** @import { Model } from "../network.js" */
/** @import { Invite, Scale, Work } from "./wire.js" */
/** @typedef {{weight: number, chars: number, steps: number, nats: number}} Tallies */

/** @param {Model} model @param {string[]} lines @param {Invite} invite @param {import("./masks.js").Mask[]} masks */
export async function maskedReport(model, lines, invite, masks) {
  const { change, tallies } = train(model, lines, invite.work);
  const share = (Math.min(tallies.weight, invite.max_weight) * invite.boost) / invite.max_weight;
  const weight = Math.round(share * invite.scale.max_weight);
  const speed = (invite.usual_steps ?? tallies.steps) / tallies.steps;
  const usual = change.map((value) => value * speed);
  const data = encode(usual, { ...tallies, weight }, invite.scale);
  await applyMasks(data, masks, invite.scale.bits);
  return { data, transfer: { encoding: "masked", size: data.length, crc32: crc32(data) } };
}

/** Runs the work's SGD, and gives how far the weights moved. @param {Model} model @param {string[]} lines @param {Work} work */
export function train({ tensors, weights: received }, lines, work) {
  const size = tensors.reduce((sum, { shape }) => sum + shape.reduce((a, b) => a * b), 0);
  const weights = received.slice(0, size);
  const network = new Network({ tensors, weights });
  const examples = examplesOf(lines, work);
  const tallies = { weight: targetsIn(examples), chars: 0, steps: 0, nats: 0 };
  const batchSize = work.batch_size ?? examples.length;
  for (let epoch = 0; epoch < work.epochs; epoch++) {
    const order = shuffled(examples);
    for (let start = 0; start < order.length; start += batchSize) {
      const batch = order.slice(start, start + batchSize);
      const targets = targetsIn(batch);
      const summed = new Float32Array(size);
      const named = new Network({ tensors, weights: summed });
      for (const example of batch) tallies.nats += network.addGradient(example, named);
      const gradient = summed.map((sum, index) => sum / targets + work.proximal * (weights[index] - received[index]));
      const rate = work.learning_rate * Math.min(1, (work.clip ?? Infinity) / norm(gradient));
      for (let index = 0; index < size; index++) weights[index] -= rate * gradient[index];
      tallies.chars += targets;
      tallies.steps += 1;
    }
  }
  return { change: weights.map((weight, index) => weight - received[index]), tallies };
}

/** Clips, weights and rounds a change into whole numbers. @param {Float32Array} change @param {Tallies} tallies @param {Scale} scale */
export function encode(change, { weight, chars, steps, nats }, scale) {
  const data = new Uint8Array(8 * HEAD_NUMBERS + (change.length * scale.bits) / 8);
  const [head, words] = numbersOf(data.buffer, scale.bits);
  const factor = (weight / scale.max_weight) * Math.min(1, scale.max_norm / norm(change));
  const levels = Math.floor((2 ** (scale.bits - 1) - 1) / scale.invited);
  let peak = 0;
  let checksum = 0;
  for (let index = 0; index < change.length; index++) {
    const value = change[index] * factor;
    const exact = (value * levels) / scale.max_value;
    const whole = scale.strict ? Math.trunc(exact * (1 - 1e-7)) : Math.floor(exact + Math.random());
    words[index] = Math.max(-levels, Math.min(whole, levels));
    peak = Math.max(peak, Math.abs(value));
    checksum += words[index];
  }
  // The page holds no text out, so the three numbers for scores are 0.
  const counts = [weight, chars, steps, 0, 0, nats * 2 ** 16, 0, (peak / scale.max_norm) * 2 ** 40];
  head.set(counts.map((count) => BigInt(Math.round(Math.min(count, 2 ** 63 / scale.invited)))));
  head[counts.length] = BigInt(checksum) << BigInt(64 - scale.bits);
  return data;
}

/** Each line starts from a zero state, as it does on the keys, whether or not the work is `packed`.
 * @param {string[]} lines @param {Work} work */
function examplesOf(lines, work) {
  const messages = lines.map((line) => [...utf8(line.normalize()), BOUNDARY]);
  const examples = [];
  for (const text of messages) {
    const symbols = [BOUNDARY, ...text];
    for (let start = 0; start < text.length; start += work.window) {
      examples.push(symbols.slice(start, start + work.window + 1));
    }
  }
  return shuffled(examples).slice(0, work.max_examples ?? Infinity);
}

/** @param {number[][]} examples */
function targetsIn(examples) {
  return examples.reduce((sum, example) => sum + example.length - 1, 0);
}

/** @template T @param {T[]} items */
function shuffled(items) {
  const drawn = items.map((item) => ({ item, draw: Math.random() }));
  return drawn.sort((a, b) => a.draw - b.draw).map(({ item }) => item);
}

/** @param {Float32Array} vector */
function norm(vector) {
  return Math.sqrt(vector.reduce((sum, value) => sum + value * value, 0));
}

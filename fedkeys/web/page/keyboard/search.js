// Whole words from the network, which knows only the next byte. What it has read is kept in a tree between keys.

import { BOUNDARY, Network } from "../network.js";
import { utf8 } from "../phone/wire.js";
import { best, isWord } from "./words.js";

/** @typedef {{position: import("../network.js").Position, ending: number, children: Map<number, Node>}} Node */

const MOST_STEPS = 24;
const LEAST_SHARE = 0.02;
const BYTES_READ = 100;
const SYMBOLS = [...Array(BOUNDARY).keys()];
const IN_A_WORD = SYMBOLS.filter((byte) => byte >= 128 || /[a-z']/i.test(String.fromCharCode(byte)));

export class Search {
  /** @param {import("../network.js").Model} model */
  constructor(model) {
    this.network = new Network(model);
    this.context = "";
    this.root = this.start();
    /** For reading a word with no context. */
    this.alone = this.start();
  }

  /** Moves to where a word begins. @param {string} context */
  read(context) {
    if (context === this.context) return;
    this.alone.children.clear();
    const goesOn = context.startsWith(this.context);
    let node = goesOn ? this.root : this.start();
    const unread = utf8(context.slice(goesOn ? this.context.length : 0).replaceAll("’", "'"));
    for (const byte of unread.slice(-BYTES_READ)) node = this.child(node, byte);
    this.context = context;
    this.root = node;
  }

  /** Gives the probability that a word comes next, or 0 as soon as that is under `floor`. @param {string} word */
  probability(word, floor = 0) {
    const { node, probability } = this.follow(word, floor);
    return probability * node.ending;
  }

  /** Finds the likeliest words that begin with `typed`, and the probability of all that do. @param {string} typed */
  completions(typed, root = this.root, leastShare = LEAST_SHARE) {
    const start = this.follow(typed, 0, root);
    const mass = start.probability * (typed ? 1 : 1 - start.node.ending);
    /** @type {Map<string, number>} */
    const words = new Map();
    /** @type {Set<{parent: Node, bytes: number[], probability: number}>} */
    const open = new Set();
    /** @param {Node} node @param {number[]} bytes @param {number} probability */
    const visit = (node, bytes, probability) => {
      const word = typed + new TextDecoder().decode(Uint8Array.from(bytes));
      if (probability * node.ending > leastShare * mass && isWord(word)) words.set(word, probability * node.ending);
      for (const byte of IN_A_WORD) {
        const further = probability * node.position.next[byte];
        if (further > leastShare * mass) open.add({ parent: node, bytes: [...bytes, byte], probability: further });
      }
    };
    visit(start.node, [], start.probability);
    for (let step = 0; step < MOST_STEPS && open.size; step++) {
      const [next] = best(open, (branch) => branch.probability);
      open.delete(next);
      visit(this.child(next.parent, next.bytes[next.bytes.length - 1]), next.bytes, next.probability);
    }
    return { words, mass };
  }

  /** @param {string} text @param {number} floor */
  follow(text, floor, root = this.root) {
    let node = root;
    let probability = 1;
    for (const byte of utf8(text.replaceAll("’", "'"))) {
      probability *= node.position.next[byte];
      if (probability < floor) return { node, probability: 0 };
      node = this.child(node, byte);
    }
    return { node, probability };
  }

  start() {
    return nodeAt(this.network.step(this.network.zero, BOUNDARY));
  }

  /** @param {Node} node @param {number} byte */
  child(node, byte) {
    const child = node.children.get(byte) ?? nodeAt(this.network.step(node.position, byte));
    node.children.set(byte, child);
    return child;
  }
}

/** @param {import("../network.js").Position} position @returns {Node} */
function nodeAt(position) {
  const goesOn = IN_A_WORD.reduce((sum, byte) => sum + position.next[byte], 0);
  return { position, ending: Math.max(1 - goesOn, 1e-6), children: new Map() };
}

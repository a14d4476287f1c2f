// The keys on the screen: their layers, shift, and where each finger landed.

import { element, make } from "./dom.js";

/** @typedef {Record<string, number>} Touch How likely a touch is if each nearby letter was meant, against the one hit. */

/** @type {Record<string, string[]>} */
const LAYERS = {
  letters: ["q w e r t y u i o p", "a s d f g h j k l", "shift z x c v b n m delete", "digits emoji , space . send"],
  digits: [
    "1 2 3 4 5 6 7 8 9 0",
    '- / : ; ( ) $ & @ "',
    "symbols * # % + ? ! ' delete",
    "letters emoji , space . send",
  ],
  symbols: [
    "[ ] { } < > ^ _ = |",
    "\\ ~ ` € £ ¥ • ° ¿ ¡",
    "digits é è ü ö ä ñ ç delete",
    "letters emoji , space . send",
  ],
  emoji: ["letters space delete"],
};
/** Each function key's spoken name, and its label or the path of its icon. @type {Record<string, string[]>} */
const FUNCTIONS = {
  letters: ["Letters", "ABC"],
  digits: ["Digits", "123"],
  symbols: ["More symbols", "#+="],
  shift: ["Shift", "M12 4l8.500 9H16v6H8v-6H3.500z"],
  locked: ["Caps lock", "M12 3l8.500 9H16v4H8v-4H3.500zM8 20h8"],
  delete: ["Backspace", "M9 5h12v14H9l-7-7zM11.500 9l6 6m0-6l-6 6"],
  emoji: ["Emoji", "M12 3a9 9 0 100 18 9 9 0 000-18zM8 14q4 5 8 0M9 9v1m6-1v1"],
  send: ["Send", "M20 6v8H5m5-5l-5 5 5 5"],
};
// The spread of touches around the middle of the key that was meant, in keys.
const SPREAD = 0.3;
const DOUBLE_TAP_MS = 350;
const REPEAT_AFTER_MS = 450;
const REPEAT_MS = 70;

export class Keys {
  /** @param {(key: string, touch?: Touch) => void} onKey Gets a character, "delete" or "send". */
  constructor(onKey) {
    this.onKey = onKey;
    this.root = element("keys");
    this.layer = "letters";
    /** @type {"off" | "once" | "locked"} */
    this.shift = "off";
    this.shiftedAt = -Infinity;
    this.touchedAt = -Infinity;
    /** @type {{button: HTMLElement, pointer: number, touch: Touch} | null} */
    this.held = null;
    this.repeat = 0;
    /** @type {string[]} */
    this.emoji = [];
    this.root.onpointerdown = (event) => this.down(event);
    this.root.onpointermove = (event) => this.slide(event);
    this.root.onpointerup = (event) => event.pointerId === this.held?.pointer && this.release(true);
    this.root.onpointercancel = () => this.release(false);
    // A screen reader or a switch clicks without touching. An emoji waits for its click too, since the list scrolls.
    this.root.onclick = (event) => {
      const button = /** @type {Element} */ (event.target).closest("button");
      const touched = event.timeStamp - this.touchedAt < DOUBLE_TAP_MS && event.detail > 0;
      if (button && !touched) this.press(button.dataset.key ?? "");
    };
    this.show("letters");
  }

  /** Sets shift for the start of a sentence, or lets it go. @param {boolean} capital */
  expectCapital(capital) {
    if (this.shift !== "locked") this.setShift(capital ? "once" : "off");
  }

  /** Nobody should be surprised by a correction, so the space bar shows it. @param {string} word */
  expectCorrection(word) {
    this.root.querySelector('[data-key=" "] span')?.setAttribute("data-correction", word);
  }

  /** @param {PointerEvent} event */
  down(event) {
    this.release(true); // the next finger lands before the last has lifted
    const button = keyAt(event);
    this.touchedAt = -Infinity;
    if (!button || event.button) return;
    this.root.setPointerCapture(event.pointerId);
    this.hold(button, event);
    if (button.dataset.key !== "delete") return;
    const again = () => {
      this.onKey("delete");
      this.repeat = setTimeout(again, REPEAT_MS);
    };
    this.onKey("delete");
    this.repeat = setTimeout(again, REPEAT_AFTER_MS);
  }

  /** A finger that slides on to another character types that one. @param {PointerEvent} event */
  slide(event) {
    const held = this.held;
    if (event.pointerId !== held?.pointer || held.button.matches(".function")) return;
    const button = keyAt(event);
    if (!button || button === held.button || button.matches(".function")) return;
    held.button.classList.remove("down");
    this.hold(button, event);
  }

  /** @param {HTMLElement} button @param {PointerEvent} event */
  hold(button, event) {
    this.held = { button, pointer: event.pointerId, touch: this.touchOf(button, event) };
    button.classList.add("down");
  }

  /** @param {boolean} types */
  release(types) {
    clearTimeout(this.repeat);
    if (!this.held) return;
    const { button, touch } = this.held;
    this.held = null;
    this.touchedAt = performance.now();
    button.classList.remove("down");
    if (types && button.dataset.key !== "delete") this.press(button.dataset.key ?? "", touch);
  }

  /** @param {string} key @param {Touch} [touch] */
  press(key, touch) {
    if (key in LAYERS) return this.show(key);
    if (key === "shift") {
      const twice = performance.now() - this.shiftedAt < DOUBLE_TAP_MS;
      this.shiftedAt = performance.now();
      return this.setShift(twice ? "locked" : this.shift === "off" ? "once" : "off");
    }
    this.shiftedAt = -Infinity;
    if (this.layer !== "letters" && [" ", "'", "send"].includes(key)) this.show("letters");
    this.onKey(key, touch);
  }

  /** @param {HTMLElement} hit @param {PointerEvent} event @returns {Touch} */
  touchOf(hit, event) {
    const { width, height } = hit.getBoundingClientRect();
    /** @param {Element} button */
    const likelihood = (button) => {
      const box = button.getBoundingClientRect();
      const across = (event.clientX - box.left - box.width / 2) / width;
      const down = (event.clientY - box.top - box.height / 2) / height;
      return Math.exp(-(across ** 2 + down ** 2) / (2 * SPREAD ** 2));
    };
    const letters = [...this.root.querySelectorAll("[data-letter]")];
    const own = likelihood(hit);
    return Object.fromEntries(letters.map((button) => [button.getAttribute("data-letter"), likelihood(button) / own]));
  }

  /** @param {string} layer */
  show(layer) {
    const hadFocus = this.root.contains(document.activeElement);
    this.layer = layer;
    const rows = LAYERS[layer].map((row) => make("div", { class: "row" }, ...row.split(" ").map(keyFor)));
    if (layer === "emoji") {
      const buttons = this.emoji.map((emoji) => keyButton(emoji, {}, emoji));
      rows.unshift(make("div", { class: "emojis" }, ...buttons));
    }
    this.root.replaceChildren(...rows);
    this.setShift(this.shift);
    if (hadFocus) this.root.querySelector("button")?.focus();
  }

  /** @param {"off" | "once" | "locked"} shift */
  setShift(shift) {
    this.shift = shift;
    for (const button of this.root.querySelectorAll("[data-letter]")) {
      const letter = button.getAttribute("data-letter") ?? "";
      const key = shift === "off" ? letter : letter.toUpperCase();
      if (button.getAttribute("data-key") === key) continue;
      button.setAttribute("data-key", key);
      button.children[0].textContent = key;
    }
    const [name, path] = FUNCTIONS[shift === "locked" ? shift : "shift"];
    const button = this.root.querySelector("[data-key=shift]");
    button?.setAttribute("aria-pressed", String(shift !== "off"));
    button?.setAttribute("aria-label", name);
    button?.querySelector("path")?.setAttribute("d", path);
  }
}

/** Gives the nearest key in a touch's row, since the middle row doesn't reach the edges. @param {PointerEvent} event */
function keyAt({ clientX, clientY }) {
  const row = document.elementFromPoint(clientX, clientY)?.closest(".row");
  const buttons = [...(row?.querySelectorAll("button") ?? [])];
  return buttons.find((button) => clientX < button.getBoundingClientRect().right) ?? buttons.at(-1);
}

/** @param {string} key */
function keyFor(key) {
  if (key === "space") return keyButton(" ", { "aria-label": "Space" }, make("span", { "data-correction": "" }));
  if (!(key in FUNCTIONS))
    return keyButton(key, /\p{L}/u.test(key) ? { "data-letter": key } : {}, make("span", {}, key));
  const [name, label] = FUNCTIONS[key];
  const cap = make("span", {}, label.startsWith("M") ? icon(label) : label);
  return keyButton(key, { class: "function", "aria-label": name }, cap);
}

/** Tab passes over the keys, since whoever has a Tab key has the others too.
 * @param {string} key @param {Record<string, string>} attributes @param {Node | string} face */
function keyButton(key, attributes, face) {
  return make("button", { type: "button", tabindex: "-1", "data-key": key, ...attributes }, face);
}

/** @param {string} path */
function icon(path) {
  const [picture, line] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  picture.setAttribute("viewBox", "0 0 24 24");
  line.setAttribute("d", path);
  picture.append(line);
  return picture;
}

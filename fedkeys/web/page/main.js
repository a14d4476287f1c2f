// Joins the page's parts: the editor, the keyboard's worker, the phone, and what is stored.

import { SecretFilter } from "./keyboard/secrets.js";
import { checksumOf, isWord, withoutForgotten } from "./keyboard/words.js";
import { canMask } from "./phone/masks.js";
import { Phone } from "./phone/phone.js";
import { Store } from "./store.js";
import { ask, element, make, setText } from "./ui/dom.js";
import { Editor } from "./ui/editor.js";
import { showPanel } from "./ui/panel.js";
import { startWorker } from "./workers.js";

const RETRY_MS = 5_000;
const WORDS_LISTED = 200;

/** @type {import("./ui/editor.js").Keyboard} */
export const keyboard = startWorker("keyboard/worker.js");
/** @type {import("./workers.js").Remote<typeof import("./phone/worker.js").functions>} */
const trainer = startWorker("phone/worker.js");
const canShare = await canMask();
const secrets = new SecretFilter();
const store = new Store(storeChanged);
export const editor = new Editor(keyboard, send, forget);
export const phone = new Phone(store, train, useModel, () => showPanel(phone, canShare));

/** @param {string} text @param {string[]} kept */
function send(text, kept) {
  const { pieces, hadSecret } = secrets.withoutSecrets(text);
  const learned = pieces.flatMap((piece) => withoutForgotten(piece, store.data.profile.forgotten));
  const added = kept.filter((word) => learned.some((piece) => piece.includes(word)));
  const ids = store.learn(learned, added, phone.stamp.instance).map((line) => line.id);
  const chat = element("chat");
  chat.append(make("p", { class: "bubble own" }, text));
  if (hadSecret) chat.append(make("p", { class: "receipt" }, "What looks secret wasn't learned"));
  if (ids.length) chat.append(make("p", { class: "receipt", "data-lines": ids.join(" ") }));
  showPanel(phone, canShare);
  showNewest();
}

function showNewest() {
  element("chat").scrollTop = element("chat").scrollHeight;
}

/** @param {string} word */
async function forget(word) {
  setText(element("question"), `Forget “${word}”, and never offer it again?`);
  if (!isWord(word) || !(await ask("confirm"))) return;
  store.forget(checksumOf(word), (text) => withoutForgotten(text, [checksumOf(word)]));
}

async function storeChanged() {
  phone.update();
  showPanel(phone, canShare);
  const words = await keyboard.useProfile(store.data.profile);
  const items = words.slice(0, WORDS_LISTED).map((word) => {
    const button = make("button", { type: "button", "aria-label": `Forget ${word}` }, word);
    button.onclick = () => forget(word);
    return make("li", {}, button);
  });
  element("words").replaceChildren(...items);
  editor.keys.emoji = await keyboard.emoji();
  editor.suggest();
}

/** @type {import("./phone/phone.js").Train} */
async function train(model, lines, invite, masks) {
  return trainer.maskedReport(model, await keyboard.lessons(lines), invite, masks);
}

/** @param {import("./network.js").Model} model */
function useModel(model) {
  keyboard.useModel(model);
  editor.suggest();
}

function loadDictionary() {
  return keyboard.loadDictionary().then(storeChanged, () => setTimeout(loadDictionary, RETRY_MS));
}

/** A page that nobody sees may be frozen at any moment, so it leaves in good order. */
function comeOrGo() {
  if (document.hidden) phone.link.close("Away.");
  else phone.link.open();
}

element("sharing").onclick = async (event) => {
  const instance = phone.stamp.instance;
  if (store.sharesWith(instance)) return store.shareWith("");
  event.preventDefault();
  if (await ask("consent")) store.shareWith(instance);
};
element("forget-all").onclick = async () => {
  setText(element("question"), "Forget all your words, and turn sharing off?");
  if (!(await ask("confirm"))) return;
  store.forgetEverything();
  for (const shown of element("chat").querySelectorAll(".own, .receipt")) shown.remove();
};
element("show-panel").onclick = () => {
  const isOpen = document.body.classList.toggle("with-panel");
  element("show-panel").ariaExpanded = String(isOpen);
  setText(element("show-panel"), isOpen ? "Chat" : "Sharing");
};
new ResizeObserver(showNewest).observe(element("chat"));
for (const event of ["visibilitychange", "focus"]) addEventListener(event, comeOrGo);
comeOrGo();
export const loaded = loadDictionary();

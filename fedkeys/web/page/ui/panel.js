// Shows the federation at work, and this phone's part in it.

import { element, make, setText } from "./dom.js";

/** @import { Phone } from "../phone/phone.js" */

const DOING = {
  "": "Sharing is on.",
  waiting: "Waiting for a round…",
  invited: "Invited to a round…",
  training: "Training here…",
  masked: "Sending, masked…",
  counted: "Your change counted.",
};
const NO_MASKS =
  "This browser can't share: it lacks the cryptography for masks, which needs a recent browser and HTTPS.";

/** @param {Phone} phone @param {boolean} canShare */
export function showPanel({ store, shown, stamp, link }, canShare) {
  const sharing = store.sharesWith(stamp.instance);
  const status = sharing ? DOING[shown.stage] : "Sharing is off.";
  setText(element("status"), shown.trouble || status);
  const toggle = /** @type {HTMLInputElement} */ (element("sharing"));
  toggle.checked = sharing;
  toggle.disabled = !sharing && !(canShare && stamp.instance);
  const notes = [canShare ? "" : NO_MASKS, store.lasts ? "" : "This browser won't keep your words after a reload."];
  setText(element("note"), notes.join(" ").trim());
  for (const step of element("stages").querySelectorAll("li")) {
    step.ariaCurrent = sharing && step.dataset.stage === shown.stage ? "step" : null;
  }
  setText(element("waiting"), String(store.waiting.length));
  setText(element("counted"), String(shown.counted.size));
  setText(element("bytes"), amount(link.bytes.up));
  for (const receipt of element("chat").querySelectorAll("[data-lines]")) {
    const ids = receipt.getAttribute("data-lines")?.split(" ") ?? [];
    const waits = store.waiting.some((line) => ids.includes(line.id));
    const counted = ids.some((id) => shown.counted.has(id));
    setText(receipt, waits ? "Waiting for a round" : counted ? "Counted ✓" : "Not confirmed as counted");
  }
  if (shown.progress) showFederation(shown, shown.progress);
}

/** @param {Phone["shown"]} shown @param {import("../phone/wire.js").Message} progress */
function showFederation({ name, models }, { model, fleet, visitors }) {
  setText(element("round"), `Round ${model.version + 1} · ${fleet.length} phones online`);
  setText(element("models"), models.length ? `Models that came: round ${models.join(", ")}` : "");
  /** @param {string} standing */
  const dot = (standing) => make("i", { "data-standing": standing });
  element("fleet").replaceChildren(...[...fleet].map(dot));
  const chips = Object.entries(visitors).map(([visitor, standing]) => {
    const label = visitor.replace("-", " ") + (visitor === name ? " (you)" : "");
    return make("li", { class: visitor === name ? "own" : "" }, dot(standing), label);
  });
  element("visitors").replaceChildren(...chips);
}

/** @param {number} bytes */
function amount(bytes) {
  return bytes < 1e6 ? `${(bytes / 1e3).toFixed(bytes < 1e4 ? 1 : 0)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

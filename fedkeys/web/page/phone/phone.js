// The phone's side of the protocol. Invariants:
// - It checks in only while a line waits to be shared, and reports only under masks.
// - A line is marked as sent before its report can be whole, and waits again only if that report surely didn't count.
// - It masks one report for an assignment, and answers each question about masks in one way only.

import { Link } from "./link.js";
import { FEWEST_REPORTS, Masking } from "./masks.js";
import { CHUNK_BYTES, Download, randomName } from "./wire.js";

/** @import { Model } from "../network.js" */
/** @import { Line, Store } from "../store.js" */
/** @import { Invite, Message, Stamp } from "./wire.js" */
/** @typedef {typeof import("./update.js").maskedReport} Train */
/**
 * @typedef {object} Assignment
 * @property {Invite} invite
 * @property {Masking} masking
 * @property {Map<string, {question: string, answer: Message | null}>} answered
 * @property {Message} asking What to send again after a silence.
 * @property {Line[]} lines
 * @property {import("./masks.js").Mask[]} [masks]
 * @property {Awaited<ReturnType<Train>>} [report]
 */

const FIRST_WAIT_MS = 3_000;
const LONGEST_WAIT_MS = 12_000;
// A model is 383 kB, so an idle page doesn't fetch each round's.
const FRESH_MODEL_MS = 20_000;
const SURELY_NOT_COUNTED = ["late", "round_dropped"];

export class Phone {
  /** @param {Store} store @param {Train} train @param {(model: Model) => void} onModel @param {() => void} onChange */
  constructor(store, train, onModel, onChange) {
    this.store = store;
    this.train = train;
    this.onModel = onModel;
    this.onChange = onChange;
    /** @type {Stamp} */
    this.stamp = { run: "", instance: "", epoch: 0 };
    /** @type {Assignment | null} */
    this.assignment = null;
    /** @type {Download | null} */
    this.download = null;
    this.connection = "";
    this.newest = 0;
    this.wait = FIRST_WAIT_MS;
    this.askAt = 0;
    this.modelDueAt = 0;
    /** What the panel shows. */
    this.shown = {
      name: "",
      trouble: "Connecting…",
      /** @type {"" | "waiting" | "invited" | "training" | "masked" | "counted"} */
      stage: "",
      /** The ids of the lines that were in a round's sum. @type {Set<string>} */
      counted: new Set(),
      /** @type {number[]} */
      models: [],
      /** @type {Message | null} */
      progress: null,
    };
    let handled = Promise.resolve();
    this.link = new Link(
      store.secret,
      (envelope) => {
        handled = handled.then(() => this.receive(envelope)).catch(() => this.decline("malformed"));
        handled.then(onChange);
      },
      (trouble) => {
        this.shown.trouble = trouble;
        onChange();
      },
    );
    setInterval(() => performance.now() > this.askAt && this.askAgain(), 500);
  }

  /** Checks in or leaves, after a change in what waits to be shared. */
  update() {
    const wanted = this.store.sharesWith(this.stamp.instance) && (this.assignment || this.store.nextLines().length);
    if (wanted && !this.connection) {
      this.connection = randomName();
      this.shown.stage = "waiting";
      this.ask();
    } else if (!wanted && this.connection) {
      this.leave();
    }
  }

  leave() {
    this.farewell = { type: "gone", connection: this.connection };
    this.send(this.farewell);
    this.connection = this.shown.stage = "";
    this.assignment = null;
  }

  /** @param {import("./link.js").Envelope} envelope */
  async receive({ stamp, message }) {
    if (message.type === "replaced")
      return this.link.close("This phone is now in another tab. Come back to this one to go on.");
    if (message.type === "joined") return this.joined(stamp, message.name);
    if (message.type === "progress") return this.follow(message);
    if (message.type === "chunk") return this.collect(message);
    if (message.type === "invite" && message.assignment > this.newest) return this.accept(/** @type {any} */ (message));
    const assignment = this.assignment;
    if (!assignment || assignment.invite.assignment !== message.assignment) return;
    if (message.type === "outcome") return this.end(assignment, message.refusal);
    if (message.type === "grant") return void this.upload(assignment, message.chunks);
    await this.answer(assignment, message);
  }

  /** @param {Stamp} stamp @param {string} name */
  joined(stamp, name) {
    this.stamp = stamp; // it never changes, since each start of the server has another link
    Object.assign(this.shown, { name, trouble: "" });
    // The gateway has told the coordinator that the last connection is gone. A report may still have its outcome.
    if (!this.assignment?.report) this.assignment = null;
    if (this.assignment) return this.ask();
    this.connection = this.shown.stage = "";
    this.update();
  }

  /** Fetches the model now and then, by the clock alone: never by what is typed. @param {Message} progress */
  follow(progress) {
    this.shown.progress = progress;
    const isNew = progress.model.version !== this.shown.models[0];
    if (this.assignment || !isNew || performance.now() < this.modelDueAt) return;
    this.modelDueAt = performance.now() + FIRST_WAIT_MS;
    this.send(this.downloadOf(progress.model).request);
  }

  /** @param {import("./wire.js").ModelRef} ref */
  downloadOf(ref) {
    if (this.download?.ref.version !== ref.version) this.download = new Download(ref);
    return this.download;
  }

  /** @param {Message} chunk */
  collect(chunk) {
    const model = this.download?.add(chunk);
    this.modelDueAt = performance.now() + (this.download?.missing.size ? FIRST_WAIT_MS : FRESH_MODEL_MS);
    if (!model) return;
    this.shown.models = [chunk.of, ...this.shown.models.slice(0, 4)];
    this.onModel(model);
    if (this.assignment) this.work(this.assignment);
  }

  /** @param {Invite & Message} invite */
  async accept(invite) {
    this.newest = invite.assignment;
    if (!this.connection) return this.send(this.farewell); // its check-in overtook that
    if (this.assignment) this.store.settle(false); // its outcome was lost
    const masking = new Masking();
    const asking = { type: "keys", assignment: invite.assignment, keys: await masking.publicKeys() };
    const answered = new Map([["invite", { question: "", answer: asking }]]);
    this.assignment = { invite, masking, answered, asking, lines: [] };
    if (!invite.scale) return this.decline("wrong_type");
    this.downloadOf(invite.model);
    this.shown.stage = "invited";
    this.ask();
  }

  /** Answers a question about masks, or its repeat. @param {Assignment} assignment @param {Message} message */
  async answer(assignment, message) {
    const { masking, answered } = assignment;
    const question = message.type === "invite" ? "" : JSON.stringify(message);
    if (!answered.has(message.type)) {
      let answer = null;
      if (message.type === "neighbours") answer = { type: "shares", shares: await masking.deal(message.neighbourhood) };
      else if (message.type === "survivors") answer = { type: "reveal", shares: masking.reveal(message.seats) };
      else if (message.type === "shares") assignment.masks = await masking.masks(message.shares);
      answered.set(message.type, { question, answer: answer && { ...answer, assignment: message.assignment } });
      this.work(assignment);
    }
    const earlier = answered.get(message.type);
    if (earlier?.question !== question) throw new Error("a second and different question");
    this.send(earlier.answer);
  }

  /** Trains and masks, once the model and the masks are both there. @param {Assignment} assignment */
  async work(assignment) {
    const { invite, masks } = assignment;
    const model = this.download?.model;
    if (!model || !masks || assignment.lines.length || assignment.asking.type !== "keys") return;
    assignment.lines = this.store.nextLines();
    if (!assignment.lines.length) return this.decline("stale");
    this.shown.stage = "training";
    const texts = assignment.lines.map((line) => line.text);
    const report = await this.train(model, texts, invite, masks).catch(() => null);
    if (this.assignment !== assignment || assignment.asking.type !== "keys") return;
    if (!report) return this.decline("diverged");
    assignment.report = report;
    const { transfer } = report;
    assignment.asking = { type: "report", assignment: invite.assignment, base: invite.model.version, transfer };
    this.shown.stage = "masked";
    this.ask();
    this.onChange();
  }

  /** @param {Assignment} assignment @param {number[]} chunks */
  async upload(assignment, chunks) {
    const { invite, report, lines } = assignment;
    if (!report) return;
    const send = (/** @type {number} */ index) => {
      const message = { type: "chunk", of: invite.assignment, index };
      const data = report.data.subarray(index * CHUNK_BYTES, (index + 1) * CHUNK_BYTES);
      return this.link.send({ stamp: this.stamp, message }, data);
    };
    this.askAt = performance.now() + LONGEST_WAIT_MS;
    await Promise.all(chunks.slice(1).map(send));
    if (this.assignment !== assignment) return;
    // A line that was forgotten meanwhile, or that another tab has sent, mustn't count.
    if (!this.store.markSent(lines)) return this.decline("stale");
    await send(chunks[0]);
    this.askAt = performance.now() + FIRST_WAIT_MS;
  }

  /** @param {Assignment} assignment @param {string | null} refusal */
  end({ lines }, refusal) {
    this.leave();
    for (const { id } of refusal ? [] : lines) this.shown.counted.add(id);
    if (!refusal) this.shown.stage = "counted";
    this.store.settle(SURELY_NOT_COUNTED.includes(refusal ?? ""));
    this.update();
  }

  /** @param {string} reason */
  decline(reason) {
    if (!this.assignment) return;
    this.assignment.report = undefined;
    this.assignment.asking = { type: "decline", assignment: this.assignment.invite.assignment, reason };
    this.ask();
  }

  ask() {
    this.wait = FIRST_WAIT_MS;
    this.askAgain();
  }

  askAgain() {
    this.askAt = performance.now() + this.wait;
    this.wait = Math.min(2 * this.wait, LONGEST_WAIT_MS);
    if (this.assignment) {
      this.send(this.assignment.asking);
      if (this.assignment.asking.type === "keys") this.send(this.download?.request);
    } else if (this.connection) {
      this.send({ type: "checkin", connection: this.connection, once: true, min_cohort: FEWEST_REPORTS });
    }
  }

  /** @param {Message | null | undefined} message */
  send(message) {
    if (message) this.link.send({ stamp: this.stamp, message });
  }
}

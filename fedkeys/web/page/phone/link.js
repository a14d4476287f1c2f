// The connection to the gateway: server-sent events down, and a request for each message up.

import { utf8 } from "./wire.js";

/** @import { Bytes, Message, Stamp } from "./wire.js" */
/** @typedef {{stamp: Stamp, message: Message}} Envelope */

const SILENCE_MS = 15_000;
const RETRY_MS = 2_000;
const OFFLINE = "The server can't be reached. You can still type.";

export class Link {
  /**
   * @param {string} secret Makes this browser the same phone at each connection.
   * @param {(envelope: Envelope) => void} onMessage
   * @param {(trouble: string) => void} onDown
   */
  constructor(secret, onMessage, onDown) {
    this.headers = { Authorization: `Bearer ${secret}` };
    this.onMessage = onMessage;
    this.onDown = onDown;
    /** @type {AbortController | null} */
    this.connection = null;
    this.retry = 0;
    this.bytes = { up: 0, down: 0 };
  }

  /** Connects, and does so again whenever the connection is lost, until `close`. */
  async open() {
    if (this.connection) return;
    clearTimeout(this.retry);
    const connection = new AbortController();
    this.connection = connection;
    const trouble = await this.listen(connection).catch(() => OFFLINE);
    if (this.connection !== connection) return;
    this.close(trouble);
    this.retry = setTimeout(() => this.open(), RETRY_MS * (1 + Math.random()));
  }

  /** @param {string} why */
  close(why) {
    clearTimeout(this.retry);
    this.connection?.abort();
    this.connection = null;
    this.onDown(why);
  }

  /** Sends a message. One that is lost is sent again by the protocol. @param {Envelope} envelope @param {Bytes} [data] */
  async send(envelope, data = new Uint8Array()) {
    if (!this.connection) return;
    const line = utf8(`${JSON.stringify({ version: 1, ...envelope })}\n`);
    const body = new Uint8Array(line.length + data.length);
    body.set(line);
    body.set(data, line.length);
    const request = { method: "POST", headers: this.headers, body, signal: this.connection.signal };
    if (await fetch("up", request).catch(() => null)) this.bytes.up += body.length;
  }

  /** Gives the reason why it ended. Unlike EventSource, `fetch` can read a refusal. @param {AbortController} connection */
  async listen(connection) {
    // A lost Wi-Fi closes nothing, so only the silence tells.
    const watch = () => setTimeout(() => connection.abort(), SILENCE_MS);
    let watchdog = watch();
    const response = await fetch("down", { method: "POST", headers: this.headers, signal: connection.signal });
    if (!response.ok || !response.body) return response.text();
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = "";
    for (let read = await reader.read(); !read.done; read = await reader.read()) {
      clearTimeout(watchdog);
      watchdog = watch();
      this.bytes.down += read.value.length;
      const events = (unfinished + read.value).split("\n\n");
      unfinished = events.pop() ?? "";
      for (const event of events) {
        if (event.startsWith("data:")) this.onMessage(JSON.parse(event.slice("data:".length)));
      }
    }
    return OFFLINE;
  }
}

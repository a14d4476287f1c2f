// Calling a worker's functions as if they were asynchronous ones of this thread.

/** @typedef {Record<string, (...args: any[]) => any>} Functions */
/**
 * @template {Functions} T
 * @typedef {{[Name in keyof T]: (...args: Parameters<T[Name]>) => Promise<Awaited<ReturnType<T[Name]>>>}} Remote
 */

/**
 * Starts a worker whose module calls `answer`. Its calls begin in the order in which they were made.
 * @param {string} path @returns {any} A `Remote`.
 */
export function startWorker(path) {
  const worker = new Worker(new URL(path, import.meta.url), { type: "module" });
  /** @type {Map<number, (answer: {result: unknown, error?: string}) => void>} */
  const waiting = new Map();
  let calls = 0;
  worker.onmessage = ({ data }) => {
    waiting.get(data.call)?.(data);
    waiting.delete(data.call);
  };
  /** @param {string | symbol} name @param {unknown[]} args */
  const call = (name, args) =>
    new Promise((resolve, reject) => {
      waiting.set(++calls, ({ result, error }) => (error ? reject(new Error(error)) : resolve(result)));
      worker.postMessage({ call: calls, name, args });
    });
  return new Proxy(/** @type {any} */ ({}), {
    get:
      (_, name) =>
      (/** @type {unknown[]} */ ...args) =>
        call(name, args),
  });
}

/** @param {Functions} functions */
export function answer(functions) {
  globalThis.onmessage = async ({ data: { call, name, args } }) => {
    try {
      postMessage({ call, result: await functions[name](...args) });
    } catch (error) {
      postMessage({ call, error: String(error) });
    }
  };
}

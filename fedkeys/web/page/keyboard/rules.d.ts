// The server writes rules.js from the constants of the Python keyboard: see tables.py.
// biome-ignore lint/suspicious/noExplicitAny: a test checks that each name exists
export const rules: Record<string, Record<string, any>>;

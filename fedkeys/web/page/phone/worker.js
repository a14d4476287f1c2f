import { answer } from "../workers.js";
import { maskedReport } from "./update.js";

export const functions = { maskedReport };
answer(functions);

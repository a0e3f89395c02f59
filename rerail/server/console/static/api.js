// Requests to the server. Paths are relative, so the console also works under a proxy's prefix.

import { query, refresh, toast } from "./page.js";
import { actingName, session } from "./session.js";

const TIMEOUT_MS = 15000;

export class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status; // 0 if the server did not answer
  }
}

export async function request(method, path, values = {}, body = undefined) {
  const headers = session.token ? { Authorization: `Bearer ${session.token}` } : {};
  const options = { method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(TIMEOUT_MS) };
  const response = await fetch(path + query(values), options).catch(() => null);
  const answer = await response?.json().catch(() => null);
  if (response?.ok && answer) return answer;
  if (answer?.error) throw new Refused(response.status, answer.error);
  throw new Refused(0, response ? `The answer was HTTP ${response.status}.` : "The server does not answer.");
}

export const read = (name, values) => request("GET", `console/api/${name}`, values);

/** Do something on the record. `send` gets the operator's name. Resolves to whether it was done. */
export async function act(send, done, onRefusal = (error) => toast(failure(error), true)) {
  const by = await actingName();
  if (!by) return false;
  try {
    await send(by);
    toast(done);
    return true;
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    onRefusal(error);
    return false;
  } finally {
    refresh();
  }
}

export const failure = (error) => `${error.status ? "Not done" : "Not confirmed"}: ${error.message}`;

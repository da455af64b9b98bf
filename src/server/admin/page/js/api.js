// Calls the admin API.

/** @import { Call } from "./types.js" */

export const TOKEN = "weir-admin-token";

export class NeedsToken extends Error {}

/** @type {<T>(path: string, call?: Call) => Promise<T>} */
export async function ask(path, call) {
  const token = sessionStorage.getItem(TOKEN);
  const response = await fetch(`v1/${path}`, {
    method: call ? "POST" : "GET",
    body: JSON.stringify(call),
    headers: token ? { authorization: `Bearer ${token}` } : {},
    cache: "no-store",
    signal: AbortSignal.timeout(5_000),
  });
  if (response.ok) return response.json();
  const message = (await response.text()).trim() || `HTTP ${response.status}`;
  throw response.status === 401 ? new NeedsToken(message) : new Error(message);
}

// Calls to the server, and its refusals in the pages' own words.

import { root, user } from "./dom.js";

// `problem` is the API's answer, or has only a code of ours.
export class Refusal extends Error {
  constructor(problem) {
    super(WORDS[problem.code]?.(problem) ?? sentence(problem.detail));
    this.problem = problem;
  }
}

const KEPT = "What you entered is kept.";
const WORDS = {
  offline: () => `The server cannot be reached. ${KEPT}`,
  proxy: ({ status }) =>
    status === 413 ? "A proxy in front of the server refuses a request of this size." : `The server is not answering (${status}). ${KEPT}`,
  unauthenticated: () => `You are signed out. Sign in again in another tab, then try again here. ${KEPT}`,
  other_user: ({ name }) => `This page was opened by ${user}, but you are now signed in as ${name}. Reload it.`,
};

export const sentence = (text) => text.replace(/^[a-z]+(?= )/, (word) => word[0].toUpperCase() + word.slice(1)).replace(/[^.?]$/, "$&.");

export async function request(method, path, headers = {}, body = null, signal = null) {
  const response = await fetch(root + path, { method, headers, body, signal }).catch((error) => {
    throw signal?.aborted ? error : new Refusal({ code: "offline" });
  });
  const answer = await response.json().catch(() => null); // No content, or a proxy's own page.
  if (!response.ok) throw new Refusal(answer?.code ? answer : { code: "proxy", status: response.status });
  return answer;
}

// Asked for each change, since the browser may have signed in anew since this page was drawn.
export async function credentials() {
  const session = await request("GET", "/session");
  if (!session.user) throw new Refusal({ code: "unauthenticated" });
  if (session.user !== user) throw new Refusal({ code: "other_user", name: session.user });
  return { "X-CSRF-Token": session.csrf, "Content-Type": "application/json" };
}

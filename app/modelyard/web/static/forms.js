// The one way in which a page changes anything. A form's own fields go to the API as JSON.
//
// data-api         "METHOD /path/{field}". Of several, split by "|", the first whose fields are filled.
// data-revision    The state that the page showed. Empty if the form adds something.
// data-confirm     What will be lost; its first line is the question.
// data-dependents  The route that lists the tokens that would end too.
// data-reveal      The name of a secret in the answer, to show once.
// data-then        The page to go to. Otherwise this one is loaded again.

import { credentials, request } from "./api.js";
import { ask, confirmed, copyButton, element, lines, root, showTime, startOfDay } from "./dom.js";
import { Mistake, check, explain, forget, tell } from "./mistakes.js";

function pairs(field, text) {
  return new Map(lines(text).map((line) => {
    const at = line.indexOf("=");
    if (at < 1) throw new Mistake(field, `Write “${line}” as name=value.`);
    return [line.slice(0, at).trim(), line.slice(at + 1).trim()];
  }));
}

// By a field's data-as.
const READERS = {
  text: (field) => field.value,
  json: (field) => JSON.parse(field.value),
  lines: (field) => lines(field.value),
  nullable: (field) => field.value.trim() || null,
  model: ({ value, dataset }) => value.trim().replace(/^[^/]+$/, `${dataset.namespace}/$&`),
  edited: (field) => (field.value === field.defaultValue ? undefined : field.value),
  ticked: (field) => new FormData(field.form).getAll(field.name),
  edits(field) {
    const [before, after] = [field.defaultValue, field.value].map((text) => pairs(field, text));
    const changed = [...before.keys(), ...after.keys()].filter((key) => before.get(key) !== after.get(key));
    return Object.fromEntries(changed.map((key) => [key, after.get(key) ?? null]));
  },
};

export function read(form) {
  const value = (field) => {
    if (field.dataset.as) return READERS[field.dataset.as](field);
    if (field.type === "checkbox") return field.checked;
    return (field.type === "date" && field.value ? startOfDay(field.value) : field.value.trim()) || undefined;
  };
  return Object.fromEntries([...form.elements].filter((field) => field.name).map((field) => [field.name, value(field)]));
}

async function send(form, query = "") {
  const [body, placeholder] = [read(form), /\{(\w+)\}/g];
  const routes = form.dataset.api.split("|");
  const [method, pattern] = routes.find((route) => [...route.matchAll(placeholder)].every(([, name]) => body[name])).split(" ");
  const path = pattern.replace(placeholder, (_, name) => body[name].split("/").map(encodeURIComponent).join("/"));
  for (const [, name] of form.dataset.api.matchAll(placeholder)) delete body[name];
  const seen = form.dataset.revision ? { "If-Match": `"${form.dataset.revision}"` } : { "If-None-Match": "*" };
  const headers = { ...(await credentials()), ...seen };
  try {
    return (await request(method, `/api/v1${path}${query}`, headers, method === "DELETE" ? null : JSON.stringify(body))) ?? {};
  } catch (error) {
    const { rollback_target_of: aliases, needed_by: adapter } = error.problem ?? {};
    if (query || (!aliases && adapter === undefined)) throw error;
    const loss = [
      aliases && `A rollback of ${aliases.join(" or ")} would return to it. While it is in the trash, that rollback fails.`,
      adapter !== undefined && `It is the base of ${adapter ?? "an adapter"}, which cannot be loaded without it.`,
    ].filter(Boolean).join(" ");
    return (await confirmed("This version is still needed", loss, "Delete it anyway")) && send(form, "?force=true");
  }
}

function reveal(answer, name) {
  const secret = element("code", { className: "secret" }, answer[name]);
  const said = ["It is shown only this once."];
  if (answer.shortened) said.push(`It expires on ${showTime(answer.expires_at)}, sooner than you asked, because the token that you signed in with expires then.`);
  const content = [...said.map((text) => element("p", {}, text)), element("div", { className: "row" }, secret, copyButton(secret))];
  return ask(`Copy the new ${name} now`, content, element("button", { className: "primary" }, "Done"));
}

async function dependents(path) {
  const { items } = await request("GET", `/api/v1${path}`);
  const named = items.slice(0, 10).map((token) => `${token.name || `token ${token.id}`} (${token.user})`);
  const more = items.length > 10 ? ` and ${items.length - 10} more` : "";
  return items.length ? [`These tokens end too: ${named.join(", ")}${more}.`] : [];
}

async function submit(form, button) {
  check(form);
  const warning = form.querySelector("option:checked[data-confirm]") ?? form;
  const [question, ...loss] = lines(warning.dataset.confirm ?? "");
  if (form.dataset.dependents) loss.push(...(await dependents(form.dataset.dependents)));
  if (question && !(await confirmed(question, loss.join("\n"), button.textContent))) return false;
  const answer = await send(form);
  if (!answer) return false;
  if (form.dataset.reveal) await reveal(answer, form.dataset.reveal);
  const withdrawn = answer.withdrawn_approvals ?? [];
  if (withdrawn.length) {
    const text = `A gate judges what you changed, so the approval of ${withdrawn.join(", ")} was withdrawn.`;
    await ask("Saved, and approvals withdrawn", [element("p", {}, text)], element("button", { className: "primary" }, "OK"));
  }
  if (form.dataset.then) location.assign(root + form.dataset.then);
  else location.reload();
  return true;
}

function stale(form, error) {
  const name = form.querySelector(`[name="${form.dataset.api.match(/.*\{(\w+)\}/)?.[1]}"]`);
  if (!form.dataset.revision) return explain(form, new Mistake(name, `${error.message.slice(0, -1)}, and was left as it is.`));
  const link = element("a", { href: location.href, target: "_blank" }, "See it as it is now");
  tell(form, "bad", "Nothing was done: this has changed since you opened the page. ", link, ", then decide again.");
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.api) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  forget(form);
  form.ariaBusy = "true";
  const report = (error) => (error.problem?.code === "precondition_failed" ? stale : explain)(form, error);
  // After a success it stays busy until the next page is there, so that a second click does nothing.
  if (!(await submit(form, form.querySelector("button:not([type=button])")).catch(report))) form.ariaBusy = null;
});

addEventListener("pageshow", (event) => event.persisted && location.reload());

document.querySelector("#sign-out")?.addEventListener("submit", (event) => {
  event.preventDefault();
  const done = () => location.assign(`${root}/sign-in`);
  request("GET", "/session")
    .then((session) => session.user && request("POST", "/sign-out", { "X-CSRF-Token": session.csrf }))
    .then(done, (error) => tell(event.target, "bad", error.message));
});

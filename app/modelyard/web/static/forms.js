// A form with data-api="METHOD /path/{field}" is sent to the API as JSON.
// data-then names the page to go to; data-reveal names a secret in the answer to show instead.

export const { root, csrf } = document.body.dataset;

export const lines = (text) => text.split("\n").map((line) => line.trim()).filter(Boolean);

function pairs(text) {
  return lines(text).map((line) => {
    const at = line.indexOf("=");
    if (at < 1) throw new Error(`Write “${line}” as key=value.`);
    return [line.slice(0, at).trim(), line.slice(at + 1).trim()];
  });
}

// Only what this person changed, so that a colleague's edit of another key survives.
function edits(field) {
  const [before, after] = [field.defaultValue, field.value].map((text) => new Map(pairs(text)));
  const keys = [...new Set([...before.keys(), ...after.keys()])];
  const changed = keys.filter((key) => before.get(key) !== after.get(key));
  return Object.fromEntries(changed.map((key) => [key, after.get(key) ?? null]));
}

function read(field) {
  if (field.type === "checkbox") return field.checked;
  if (field.dataset.as === "text") return field.value;
  if (field.dataset.as === "json") return JSON.parse(field.value);
  if (field.dataset.as === "lines") return lines(field.value);
  if (field.dataset.as === "edits") return edits(field);
  if (field.dataset.as === "edited") return field.value === field.defaultValue ? undefined : field.value;
  return field.value.trim() || (field.dataset.as === "nullable" ? null : undefined);
}

export function tell(form, kind, ...content) {
  const note = form.querySelector("output") ?? form.appendChild(document.createElement("output"));
  note.className = `note ${kind}`;
  note.replaceChildren(...content);
}

export function element(tag, text, properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text }, properties);
}

export function cause(status, text) {
  try {
    return JSON.parse(text).detail;
  } catch {
    return `The server, or a proxy before it, answered ${status}.`;
  }
}

async function send(form) {
  const fields = [...form.elements].filter((field) => field.name);
  const body = Object.fromEntries(fields.map((field) => [field.name, read(field)]));
  const [method, pattern] = form.dataset.api.split(" ");
  let path = pattern.replace(/\{(\w+)\}/g, (_, name) => {
    const value = encodeURIComponent(body[name] ?? "");
    delete body[name];
    return value;
  });
  // A gate is a namespace's, unless a model is named.
  if (body.model && form.dataset.models) {
    const [name, team] = body.model.split("/").map(encodeURIComponent).reverse();
    path = path.replace(/^\/namespaces\/[^/]+/, `${team ? `/models/${team}` : form.dataset.models}/${name}`);
    delete body.model;
  }
  const response = await fetch(root + (form.dataset.base ?? "/api/v1") + path, {
    method,
    headers: { "Content-Type": "application/json", "X-CSRF-Token": csrf },
    body: method === "DELETE" ? null : JSON.stringify(body),
  });
  if (!response.ok) throw new Error(cause(response.status, await response.text()));
  if (form.dataset.reveal) {
    const secret = (await response.json())[form.dataset.reveal];
    const done = element("a", "Done", { href: location.href });
    tell(form, "good", "Copy this now; it is shown only once. ", element("code", secret), " ", done);
  } else if (form.dataset.then) location.assign(root + form.dataset.then);
  else location.reload();
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.api) return;
  event.preventDefault();
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  form.ariaBusy = "true";
  await send(form).catch((error) => tell(form, "bad", error.message));
  form.ariaBusy = null;
});

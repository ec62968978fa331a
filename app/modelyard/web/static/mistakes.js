// Says what is wrong beside the field that it is about, and otherwise at the end of the form.

import { sentence } from "./api.js";
import { element, lines } from "./dom.js";

// By the kinds of error that the API's validation gives.
const EXPECTED = [
  [/^int_/, "must be a whole number"],
  [/^(float_|finite_)/, "must be a number"],
  [/^byte_size/, "must be a size, such as 500GB"],
  [/^(less_than|too_long|string_too_long)/, "is too large"],
  [/^greater_than/, "is too small"],
  [/^missing/, "is needed"],
];

export class Mistake extends Error {
  constructor(field, message) {
    super(message);
    this.field = field;
  }
}

export function tell(form, kind, ...content) {
  const note = form.querySelector("output") ?? form.appendChild(element("output"));
  note.className = `note ${kind}`;
  note.replaceChildren(...content);
}

export function forget(form) {
  for (const note of form.querySelectorAll(".mistake, output")) note.remove();
  for (const field of form.querySelectorAll("[aria-invalid]")) field.ariaInvalid = null;
}

// What the browser can tell by itself. A field's title says what its pattern wants.
export function check(form) {
  const field = [...form.elements].find((each) => each.validity && !each.validity.valid);
  if (field?.validity.valueMissing) throw new Mistake(field, "Fill this in.");
  if (field) throw new Mistake(field, field.title || field.validationMessage);
}

export function explain(form, error) {
  const [field, message] = error.field ? [error.field, error.message] : blame(form, error);
  if (!field?.closest(".field")) return tell(form, "bad", message);
  const id = `mistake-${[...document.forms].indexOf(form)}`;
  field.closest(".field").append(element("p", { id, className: "mistake", role: "alert" }, message));
  field.ariaInvalid = "true";
  field.setAttribute("aria-describedby", id);
  for (let fold = field; (fold = fold.parentElement.closest("details")); ) fold.open = true;
  field.focus();
}

function blame(form, { problem = {}, message }) {
  const fields = [...form.querySelectorAll(".field [name]")];
  const [fault] = problem.errors ?? [];
  const named = fields.find((field) => fault?.location.includes(field.name));
  if (named) {
    const part = fault.location.at(-1) === named.name ? "This" : `“${fault.location.at(-1)}”`;
    const wanted = EXPECTED.find(([kind]) => kind.test(fault.type))?.[1];
    return [named, wanted ? `${part} ${wanted}.` : named.title || sentence(fault.message)];
  }
  // Other refusals name what is missing, or quote the value that they are about.
  const quoted = [...(problem.detail ?? "").matchAll(/'([^']+)'/g)].map((match) => match[1].toLowerCase());
  const holds = (field) => lines(field.value.toLowerCase()).some((line) => [line, ...line.split(/\s*[<>=/]+\s*/)].some((part) => quoted.includes(part)));
  const typed = fields.filter((field) => field.matches("textarea, input:not([type=checkbox])"));
  const only = typed.length === 1 && problem.code === "invalid_request" ? typed[0] : null;
  return [fields.find((field) => field.name === problem.missing) ?? typed.find(holds) ?? only, message];
}

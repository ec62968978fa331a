// What all scripts share. Text goes into a page only as text nodes, so it is never read as HTML.

export const { root, user } = document.body.dataset;

export function element(tag, properties = {}, ...content) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...content);
  return made;
}

export const lines = (text) => text.split("\n").map((line) => line.trim()).filter(Boolean);

export const showTime = (time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

// The start of a day where the reader is, such as 2027-01-31T00:00:00+09:00.
export function startOfDay(date) {
  const east = -new Date(`${date}T00:00`).getTimezoneOffset();
  const offset = new Date(Math.abs(east) * 60_000).toISOString().slice(11, 16);
  return `${date}T00:00:00${east < 0 ? "-" : "+"}${offset}`;
}

export function copyButton(source) {
  const button = element("button", { type: "button", className: "copy", ariaLive: "polite" }, "Copy");
  button.onclick = async () => {
    getSelection().selectAllChildren(source);
    // A page that is served without TLS has no clipboard object.
    await (navigator.clipboard?.writeText(source.textContent) ?? document.execCommand("copy"));
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 2000);
  };
  return button;
}

// Resolves to whether the last button was pressed. The first has the focus, so Enter is harmless.
export function ask(title, content, ...buttons) {
  const row = element("form", { method: "dialog", className: "row actions" }, ...buttons);
  const dialog = element("dialog", { ariaLabel: title }, element("h2", {}, title), ...content, row);
  buttons.at(-1).value = "yes";
  if (buttons.length === 1) dialog.oncancel = (event) => event.preventDefault(); // Escape would lose a secret.
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}

export function confirmed(title, text, verb) {
  const buttons = [element("button", {}, "Cancel"), element("button", { className: "danger" }, verb)];
  return ask(title, lines(text).map((line) => element("p", {}, line)), ...buttons);
}

import { element, root } from "./dom.js";
import { read } from "./forms.js";
import { Mistake, check, explain, forget, tell } from "./mistakes.js";
import { push } from "./pushing.js";

const form = document.querySelector("#upload");
const [drop, chosen, bar, cancel] = [".drop", "#chosen", "progress", "#cancel"].map((each) => form.querySelector(each));
const pickers = [...form.querySelectorAll("[type=file]")];
const skippedName = new RegExp(form.dataset.skipped, "is");
const isLitter = (name) => skippedName.test(name);
const some = (names) => names.slice(0, 8).join(", ") + (names.length > 8 ? ` and ${names.length - 8} more` : "");
let files = [];

// Each entry is a path and a file. One folder stands for its contents, as on the command line.
function choose(entries) {
  const top = `${entries[0]?.[0].split("/")[0]}/`;
  const inside = entries.every(([path]) => path.startsWith(top));
  const named = entries.map(([path, file]) => [inside ? path.slice(top.length) : path, file]);
  files = named.filter(([path]) => !path.split("/").some(isLitter));
  const skipped = new Set(named.map(([path]) => path.split("/").find(isLitter)).filter(Boolean));
  chosen.textContent = some(files.map(([path]) => path)) + (skipped.size ? ` (skipped: ${some([...skipped])})` : "");
}

async function walk(entry) {
  const path = entry.fullPath.slice(1);
  if (isLitter(entry.name)) return [[path, null]];
  if (entry.isFile) return [[path, await new Promise((...settle) => entry.file(...settle))]];
  const [reader, found] = [entry.createReader(), []];
  // A folder is read in batches, until an empty one.
  for (let batch; (batch = await new Promise((...settle) => reader.readEntries(...settle))).length; ) {
    for (const each of batch) found.push(...(await walk(each)));
  }
  return found;
}

// Also after Back, when the browser has put the earlier choice into the picker and tells nobody.
function takePicked() {
  const picker = pickers.find((each) => each.files.length);
  if (picker) choose([...picker.files].map((file) => [file.webkitRelativePath || file.name, file]));
}
for (const picker of pickers) {
  picker.onchange = () => {
    for (const other of pickers) if (other !== picker) other.value = "";
    takePicked();
  };
}
addEventListener("pageshow", () => setTimeout(takePicked));

document.ondragover = (event) => {
  event.preventDefault();
  drop.classList.add("over");
};
document.ondragleave = () => drop.classList.remove("over");
document.ondrop = async (event) => {
  event.preventDefault();
  drop.classList.remove("over");
  const walks = [...event.dataTransfer.items].filter((item) => item.kind === "file").map((item) => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    return entry ? walk(entry) : [[file.name, file]];
  });
  if (!walks.length) return;
  for (const picker of pickers) picker.value = "";
  await Promise.all(walks).then((found) => choose(found.flat()), (error) => tell(form, "bad", error.message));
};

function report({ version: { model, number, format, parameter_count: count, warnings }, created }) {
  const link = element("a", { href: `${root}/models/${model}/versions/${number}` }, `${model}@${number}`);
  const facts = [format, count === null ? [] : `${count.toLocaleString()} parameters`].flat().join(", ");
  const outcome = created ? "is valid and stored" : "has these files already";
  tell(form, "good", link, ` ${outcome}: ${facts}.`, ...warnings.map((text) => element("p", {}, `Warning: ${text}`)));
}

async function upload(signal) {
  if (!files.length) takePicked();
  if (!files.length) throw new Mistake(pickers[0], "Choose files or a folder first.");
  check(form);
  const { model, ...options } = read(form);
  const progress = (text, share) => {
    if (signal.aborted) return;
    if (form.querySelector("output")?.textContent !== text) tell(form, "", text);
    bar.hidden = false;
    cancel.hidden = share === undefined; // The server is making the version by now.
    if (share === undefined) bar.removeAttribute("value");
    else bar.value = share;
  };
  report(await push(model, files, options, progress, signal));
}

addEventListener("beforeunload", (event) => form.ariaBusy && event.preventDefault());

form.onsubmit = async (event) => {
  event.preventDefault();
  if (form.ariaBusy) return;
  const running = new AbortController();
  cancel.onclick = () => running.abort();
  forget(form);
  form.ariaBusy = "true";
  await upload(running.signal).catch((error) => {
    forget(form);
    if (running.signal.aborted) tell(form, "warn", "Stopped. Upload again to send only what is still missing.");
    else if (error.name === "NotReadableError") tell(form, "bad", "A file changed after you chose it. Choose it again.");
    else explain(form, error);
    running.abort();
  });
  bar.hidden = cancel.hidden = true;
  form.ariaBusy = null;
};

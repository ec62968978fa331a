import { cause, csrf, element, lines, root, tell } from "./forms.js";

const form = document.querySelector("#upload");
const [drop, chosen, bar] = [".drop", "#chosen", "progress"].map((each) => form.querySelector(each));
const litter = JSON.parse(form.dataset.litter).map(
  (glob) => new RegExp(`^${glob.replaceAll(".", "\\.").replaceAll("*", ".*")}$`, "i"),
);
const isLitter = (name) => litter.some((pattern) => pattern.test(name));
let files = [];

// Each entry is a path and a file. One folder stands for its contents, as on the command line.
function choose(entries) {
  const top = `${entries[0]?.[0].split("/")[0]}/`;
  const inside = entries.every(([path]) => path.startsWith(top));
  const named = entries.map(([path, file]) => [inside ? path.slice(top.length) : path, file]);
  files = named.filter(([path]) => !path.split("/").some(isLitter));
  const skipped = new Set(named.map(([path]) => path.split("/").find(isLitter)).filter(Boolean));
  const more = files.length > 8 ? ` and ${files.length - 8} more` : "";
  chosen.textContent = files.slice(0, 8).map(([path]) => path).join(", ") + more;
  if (skipped.size) chosen.append(` (skipped: ${[...skipped].slice(0, 8).join(", ")})`);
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

for (const input of form.querySelectorAll("[type=file]")) {
  input.onchange = () => choose([...input.files].map((file) => [file.webkitRelativePath || file.name, file]));
}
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
  await Promise.all(walks).then((found) => choose(found.flat()), (error) => tell(form, "bad", error.message));
};

function report(request) {
  bar.hidden = true;
  form.ariaBusy = null;
  if (!request.status) return tell(form, "bad", "The connection was lost. A proxy may limit the size; `modelyard push` passes such limits.");
  if (request.status >= 300) return tell(form, "bad", cause(request.status, request.responseText));
  const { model, number, format, parameter_count: count, warnings } = JSON.parse(request.responseText);
  const link = element("a", `${model}@${number}`, { href: `${root}/models/${model}/versions/${number}` });
  const outcome = request.status === 201 ? "is valid and stored" : "has these files already";
  const facts = [format, count === null ? [] : `${count.toLocaleString()} parameters`].flat().join(", ");
  tell(form, "good", link, ` ${outcome}: ${facts}.`, ...warnings.map((text) => element("p", `Warning: ${text}`)));
}

form.onsubmit = (event) => {
  event.preventDefault();
  if (form.ariaBusy) return;
  if (!files.length) return tell(form, "bad", "Choose files or a folder first.");
  const [body, query, request] = [new FormData(), new URLSearchParams(), new XMLHttpRequest()];
  for (const [path, file] of files) body.append("file", file, path);
  for (const [name, text] of new FormData(form)) {
    for (const value of name === "description" ? [text] : lines(text)) if (value) query.append(name, value);
  }
  const model = query.get("model").split("/").map(encodeURIComponent).join("/");
  query.delete("model");
  request.open("POST", `${root}/api/v1/models/${model}/versions?${query}`);
  request.setRequestHeader("X-CSRF-Token", csrf);
  request.upload.onprogress = ({ loaded, total }) => (bar.value = loaded / total);
  request.upload.onload = () => tell(form, "", "Checking the model…");
  request.onloadend = () => report(request);
  Object.assign(bar, { hidden: false, value: 0 });
  form.ariaBusy = "true";
  tell(form, "", "Sending…");
  request.send(body);
};

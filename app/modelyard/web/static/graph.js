// A model's graph. The server has folded its layers into boxes; this draws those that are in sight.

import { request } from "./api.js";
import { element } from "./dom.js";
import { Canvas } from "./drawing.js";
import { choose, chosen, enter } from "./panel.js";

const MOST_MATCHES = 30;
const place = document.querySelector("#graph");
const [search, matches] = [place.querySelector("[type=search]"), place.querySelector("#matches")];
const canvas = new Canvas(place);
const rounded = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;

function holders(box) {
  const found = [];
  while (box.holder) found.unshift((box = graph.boxes[box.holder]));
  return found;
}

function describe(box) {
  const { id, name, type, shape, port, leaves, parameters, holder: parent } = box;
  const weight = parameters ? [`${rounded(parameters)} parameters`] : [];
  const node = { id, parent: parent || undefined, label: [...holders(box), box].map((each) => each.name).join(" / ") };
  if (port) return { ...node, kind: `port ${port}`, lines: [name, shape], label: `${port} ${name}, ${shape}` };
  if (opened.has(id)) return { ...node, kind: "frame", frame: true, expanded: true, lines: [`− ${name}`] };
  if (leaves) return { ...node, kind: "block", expanded: false, lines: [`+ ${name}`, [`${leaves} nodes`, ...weight].join(" · ")] };
  const title = name.includes(type) ? name : `${name} (${type})`;
  return { ...node, kind: parameters ? "weighted" : "node", lines: [title, shape ?? "shape unknown"] };
}

function draw() {
  // For each box, the outermost closed one that holds it, or else itself.
  const standsFor = [];
  for (const { id, holder } of graph.boxes) standsFor[id] = !holder || (standsFor[holder] === holder && opened.has(holder)) ? id : standsFor[holder];
  const seen = graph.boxes.filter(({ id }) => id && standsFor[id] === id);
  const edges = new Map(graph.edges.map((ends) => ends.map((id) => standsFor[id])).filter(([a, b]) => a && b && a !== b).map((ends) => [`${ends}`, ends]));
  canvas.draw(seen.map(describe), [...edges.values()]);
  mark(graph.boxes.find((box) => box.path && box.path === chosen()));
}

function mark(box) {
  for (const each of canvas.svg.querySelectorAll(".marked")) each.classList.remove("marked");
  if (!box) return;
  for (const each of canvas.svg.querySelectorAll(`[data-id="${box.id}"], [data-ends~="${box.id}"]`)) each.classList.add("marked");
}

function reveal(box) {
  if (!box?.id) return mark(null);
  if (!canvas.find(box.id)) {
    for (const { id } of holders(box)) opened.add(id);
    draw();
  }
  mark(box);
  if (canvas.find(box.id) !== document.activeElement) canvas.show(box.id);
}

function press(target, byKeyboard) {
  const box = graph.boxes[target.closest("[role=button]")?.dataset.id];
  if (box?.path) choose(box.path);
  if (box?.leaves) {
    if (!opened.delete(box.id)) opened.add(box.id);
    draw();
    canvas.show(box.id);
    if (byKeyboard) canvas.find(box.id).focus({ preventScroll: true });
  } else if (box && byKeyboard) enter();
}

function pick(box) {
  matches.hidden = true;
  if (box.path) choose(box.path);
  else reveal(box);
  canvas.find(box.id).focus({ preventScroll: true });
}

function listMatches() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const named = graph.boxes.slice(1).map((box) => [box, [...holders(box), box].map((each) => each.name).join("/")]);
  const found = named.filter(([box, name]) => !box.port && words.every((word) => `${name} ${box.path ?? ""} ${box.type ?? ""}`.toLowerCase().includes(word)));
  const buttons = found.slice(0, MOST_MATCHES).map(([box, name]) => element("button", { type: "button", className: "plain", onclick: () => pick(box) }, name));
  const count = found.length > MOST_MATCHES ? `The first ${MOST_MATCHES} of ${found.length}` : `${found.length} found`;
  matches.replaceChildren(element("li", { className: "soft", ariaLive: "polite" }, count), ...buttons.map((button) => element("li", {}, button)));
  matches.hidden = !words.length;
}

function start() {
  opened = new Set(graph.opened);
  draw();
  canvas.fit();
}

const say = (text) => void place.replaceChildren(element("p", { className: "note" }, text));
let opened;
const graph = await request("GET", place.dataset.graph).catch((error) => say(error.message));
if (graph === null || graph?.boxes.length === 1) say("This model has too many nodes to draw, or none. Search them under Layers.");
else if (graph) {
  graph.boxes.forEach((box, id) => (box.id = id));
  const follow = () => reveal(graph.boxes.find((box) => box.path && box.path === chosen()));
  start();
  follow();
  document.addEventListener("layer", follow);
  place.querySelector("#refold").onclick = start;
  canvas.svg.onclick = (event) => press(event.target, false);
  canvas.svg.onkeydown = (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    press(event.target, true);
  };
  search.oninput = listMatches;
  search.form.onsubmit = (event) => {
    event.preventDefault();
    if (search.value.trim()) matches.querySelector("button")?.click();
  };
}

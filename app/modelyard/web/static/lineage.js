// A version's family, with time running to the right.

import { root } from "./dom.js";
import { Canvas } from "./drawing.js";

const place = document.querySelector("#lineage");
const family = JSON.parse(place.dataset.family);
const [nodes, edges] = [new Map(), []];
const page = ({ model, number }) => `${root}/models/${model}/versions/${number}`;

function version(relative) {
  const name = `${relative.model}@${relative.number}`;
  const kind = name === place.dataset.own ? "weighted marked" : "node";
  if (!nodes.has(name)) nodes.set(name, { id: nodes.size + 1, kind, label: name, lines: [relative.model, `version ${relative.number}`], href: page(relative) });
  return nodes.get(name).id;
}

function more(relative, which, query) {
  const label = `All ${which} of ${relative.model}@${relative.number}`;
  nodes.set(label, { id: nodes.size + 1, kind: "more", label, lines: [`More ${which}…`], href: `${page(relative)}/lineage${query}#relatives` });
  return nodes.size;
}

for (const { parent, child } of family.descents) edges.push([version(parent), version(child)]);
for (const each of family.more_parents) edges.push([more(each, "parents", "?parents=yes"), version(each)]);
for (const each of family.more_children) edges.push([version(each), more(each, "children", "")]);

const canvas = new Canvas(place);
canvas.draw([...nodes.values()], edges, "LR");
canvas.fit();
canvas.show(nodes.get(place.dataset.own).id);

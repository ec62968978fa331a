// The panel that shows one layer, beside the tree or the graph.

import { load } from "./page.js";

const panel = document.querySelector("#panel");
export const chosen = () => new URLSearchParams(location.search).get("layer");
let opener = null;

export function choose(path) {
  const address = new URL(location);
  address.searchParams.set("layer", path);
  history.replaceState(null, "", address);
  for (const link of document.querySelectorAll(".tree [data-layer]")) link.ariaCurrent = link.dataset.layer === path ? "true" : null;
  panel.classList.add("chosen");
  load(panel.querySelector(".content"), `${panel.dataset.layers}?${new URLSearchParams({ layer: path })}`);
  document.dispatchEvent(new CustomEvent("layer", { detail: path }));
}

// The keyboard goes there at once, rather than through all that lies between. Escape leads back.
export function enter() {
  if (!panel.contains(document.activeElement)) opener = document.activeElement;
  panel.focus({ preventScroll: true });
}

function leave() {
  panel.classList.remove("chosen");
  opener?.focus();
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-layer]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  choose(link.dataset.layer);
  if (!event.detail) enter();
});
panel.querySelector(".close").onclick = leave;
panel.onkeydown = (event) => event.key === "Escape" && leave();

if (chosen()) {
  choose(chosen());
  document.querySelector(".tree [aria-current]")?.scrollIntoView({ block: "center" });
}

// What every page has: local times, copy buttons, menus, and parts that load when they are shown.

import { copyButton, element, showTime, startOfDay } from "./dom.js";

const watcher = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    watcher.unobserve(target);
    load(target, target.dataset.load);
  }
}, { rootMargin: "100%" });

function enhance(scope) {
  for (const time of scope.querySelectorAll("time")) Object.assign(time, { title: time.textContent, textContent: showTime(time.dateTime) });
  for (const block of scope.querySelectorAll(".snippet")) block.append(copyButton(block.querySelector("pre")));
  for (const part of scope.querySelectorAll("[data-load]")) watcher.observe(part);
}

export async function load(part, url) {
  part.dataset.load = url;
  const response = await fetch(url, { redirect: "error" }).catch(() => null);
  const html = await response?.text();
  if (part.dataset.load !== url) return; // Something else has been asked for since.
  if (response?.ok) {
    part.innerHTML = html; // Rendered and escaped by the server.
    return enhance(part);
  }
  const cause = new DOMParser().parseFromString(html ?? "", "text/html").querySelector("#cause");
  const again = element("button", { type: "button", className: "plain", onclick: () => load(part, url) }, "Try again");
  part.replaceChildren(element("p", { className: "note bad" }, cause?.textContent ?? "The server cannot be reached, or you are signed out.", " ", again));
}

enhance(document);

if (matchMedia("(max-width: 52rem)").matches) {
  for (const fold of document.querySelectorAll("[data-fold-on-phone=yes]")) fold.open = false;
}
const tab = document.querySelector(".tabs [aria-current]");
if (tab) tab.parentElement.scrollLeft = tab.offsetLeft - innerWidth / 2;

// Times are shown in the reader's zone, so a day in a filter is a day there too.
document.addEventListener("formdata", ({ target, formData }) => {
  for (const field of target.querySelectorAll("[type=date]")) if (field.value) formData.set(field.name, startOfDay(field.value));
  for (const name of new Set(formData.keys())) if (!formData.getAll(name).some(Boolean)) formData.delete(name);
}, true);

document.addEventListener("click", ({ target }) => {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(target);
  if (target.dataset.reload) load(target.closest("[data-load]"), target.dataset.reload);
});

document.addEventListener("keydown", (event) => {
  const menu = event.target.closest(".menu[open]");
  if (event.key === "Escape" && menu) {
    menu.open = false;
    menu.firstElementChild.focus();
  }
  const search = [...document.querySelectorAll("[type=search]")].at(-1);
  if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});

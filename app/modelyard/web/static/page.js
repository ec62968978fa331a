// What every page has: local times, copy buttons, and parts that load when they are shown.

const format = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
for (const time of document.querySelectorAll("time")) {
  time.title = time.textContent;
  time.textContent = format.format(new Date(time.dateTime));
}

for (const block of navigator.clipboard ? document.querySelectorAll(".snippet") : []) {
  const button = block.appendChild(document.createElement("button"));
  button.textContent = "Copy";
  button.onclick = async () => {
    await navigator.clipboard.writeText(block.querySelector("pre").textContent);
    button.textContent = "Copied";
  };
}

const watcher = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    watcher.unobserve(target);
    fetch(target.dataset.load, { redirect: "error" })
      .then((response) => (response.ok ? response.text() : Promise.reject()))
      .then((html) => (target.innerHTML = html)) // Rendered and escaped by the server.
      .catch(() => (target.textContent = "This part did not load. Reload the page to try again."));
  }
});
for (const part of document.querySelectorAll("[data-load]")) watcher.observe(part);

// A wide graph opens with its first layer in view.
const start = document.querySelector(".graph .box");
if (start) {
  const frame = start.closest(".scroll");
  const [box, view] = [start, frame].map((each) => each.getBoundingClientRect());
  frame.scrollLeft = box.x + box.width / 2 - view.x - view.width / 2;
}

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});

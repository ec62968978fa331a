// Boxes and arrows on a canvas that pans and zooms. This is the only file that calls dagre.

import { layout } from "./dagre.js";

const [MARGIN, PADDING, LINE, LONGEST] = [24, 12, 16, 36];
const [SMALLEST, LEGIBLE, EASY, LARGEST] = [0.05, 0.65, 0.85, 2.5];
const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `600 13px ${getComputedStyle(document.body).fontFamily}`;

function shape(tag, attributes, ...content) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...content);
  return made;
}

// Both ends of a name tell it from others, so the middle goes.
const shorten = (text) => (text.length > LONGEST ? `${text.slice(0, LONGEST / 2 - 1)}…${text.slice(-LONGEST / 2)}` : text);

function curve(points) {
  const bends = points.slice(1, -1).map((at, n, all) => {
    const next = points[n + 2];
    return n + 1 < all.length ? `Q${at.x},${at.y} ${(at.x + next.x) / 2},${(at.y + next.y) / 2}` : `Q${at.x},${at.y} ${next.x},${next.y}`;
  });
  return `M${points[0].x},${points[0].y}${bends.join("") || `L${points[1].x},${points[1].y}`}`;
}

const line = (v, w) => ({ v: `${v}`, w: `${w}`, minlen: 1, weight: 1, width: 0, height: 0, labeloffset: 10, labelpos: "r" });

// dagre leaves no room for a frame's name. An unseen node holds it, and unseen edges keep that node
// above what is in the frame, and below what feeds the frame.
function frameHeadings(nodes, edges, placed) {
  const headings = placed.filter((_, n) => nodes[n].frame).map((frame) => ({ ...frame, v: `${frame.v} heading`, parent: frame.v }));
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const within = (id) => (id ? [id, ...within(byId.get(id).parent)] : []);
  const top = (id) => (byId.get(id).frame ? `${id} heading` : id);
  const [struts, fed] = [new Map(), new Set()];
  for (const [v, w] of edges) {
    const entered = within(w).findLast((id) => !within(v).includes(id));
    if (v > entered && !byId.get(v).kind.includes("port")) continue; // It leads back.
    if (byId.get(entered).parent) fed.add(entered);
    if (entered !== w && !edges.some(([other, to]) => to === w && within(other).includes(entered))) struts.set(`${v} ${entered}`, line(v, top(entered)));
  }
  for (const { id, parent } of nodes) if (parent && !fed.has(id)) struts.set(id, line(top(parent), top(id)));
  return [headings, [...struts.values()]];
}

function box({ id, lines, label, kind, href, frame, expanded }, { x, y, width, height }) {
  const texts = lines.map((text, n) => {
    const place = frame ? { x: 10, y: 20 } : { x: width / 2, y: 19 + n * LINE, "text-anchor": "middle" };
    return shape("text", { class: n ? "soft" : "name", ...place }, shorten(text));
  });
  const role = href ? { href } : kind.includes("port") ? { role: "img" } : { role: "button", tabindex: 0 };
  if (expanded !== undefined) role["aria-expanded"] = expanded;
  const attributes = { class: `box ${kind}`, "data-id": id, "aria-label": label, transform: `translate(${x - width / 2} ${y - height / 2})`, ...role };
  const outline = shape("rect", { width, height, rx: kind.includes("port") ? height / 2 : 7 });
  return shape(href ? "a" : "g", attributes, shape("title", {}, label), outline, ...texts);
}

export class Canvas {
  #scale = 1;
  #size = [1, 1];

  constructor(place) {
    this.view = place.querySelector(".viewport");
    this.svg = this.view.querySelector("svg");
    const zooms = { in: () => this.zoom(1.3), out: () => this.zoom(1 / 1.3), fit: () => this.fit(true) };
    for (const button of place.querySelectorAll("[data-zoom]")) button.onclick = zooms[button.dataset.zoom];
    this.view.addEventListener("keydown", (event) => event.ctrlKey || event.metaKey || zooms[{ "+": "in", "=": "in", "-": "out", 0: "fit" }[event.key]]?.());
    this.view.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return; // A pinch on a touchpad comes with Ctrl too.
      event.preventDefault();
      this.zoom(2 ** (-Math.max(-50, Math.min(50, event.deltaY)) / 150), event.clientX, event.clientY);
    }, { passive: false });
    this.view.onpointerdown = (event) => event.pointerType === "mouse" && !event.button && this.#drag(event);
    this.view.ondragstart = () => false;
  }

  // A node has an `id`, `lines` of text, a `label` and a `kind`. It may lie in a `parent`, which is a `frame`.
  draw(nodes, edges, direction = "TB") {
    const placed = nodes.map(({ id, lines, parent, frame }) => {
      const width = Math.max(...lines.map((text, n) => ruler.measureText(shorten(text)).width * (n ? 0.88 : 1))) + 2 * PADDING;
      return { v: `${id}`, parent: parent && `${parent}`, width, height: frame ? 4 : 13 + LINE * lines.length };
    });
    const lines = edges.map(([v, w]) => line(v, w));
    const [headings, struts] = frameHeadings(nodes, edges, placed);
    layout([...placed, ...headings], [...lines, ...struts], { rankdir: direction, nodesep: 16, ranksep: direction === "TB" ? 22 : 60 }, {});

    const corners = placed.flatMap(({ x, y, width, height }) => [{ x: x - width / 2, y: y - height / 2 }, { x: x + width / 2, y: y + height / 2 }]);
    corners.push(...lines.flatMap((line) => line.points));
    const ends = (axis) => [Math.min, Math.max].map((pick) => corners.reduce((end, at) => pick(end, at[axis]), corners[0][axis]));
    const [[left, right], [top, bottom]] = [ends("x"), ends("y")];
    this.#size = [right - left + 2 * MARGIN, bottom - top + 2 * MARGIN];
    this.svg.setAttribute("viewBox", `${left - MARGIN} ${top - MARGIN} ${this.#size.join(" ")}`);
    const head = shape("marker", { id: "head", viewBox: "0 0 8 8", refX: 7, refY: 4, markerWidth: 6, markerHeight: 6, orient: "auto" }, shape("path", { d: "M0,0L8,4L0,8z" }));
    const arrows = shape("g", { class: "edges" }, ...lines.map((line) => shape("path", { d: curve(line.points), "marker-end": "url(#head)", "data-ends": `${line.v} ${line.w}` })));
    this.svg.replaceChildren(head, ...nodes.map((node, n) => box(node, placed[n])), arrows);
    this.zoom(1);
  }

  find(id) {
    return this.svg.querySelector(`[data-id="${CSS.escape(id)}"]`);
  }

  // The point of the picture that is under x and y stays there.
  zoom(factor, x, y) {
    const [view, before] = [this.view, this.svg].map((each) => each.getBoundingClientRect());
    [x, y] = [x ?? view.x + view.width / 2, y ?? view.y + view.height / 2];
    const scale = Math.min(LARGEST, Math.max(SMALLEST, this.#scale * factor));
    [factor, this.#scale] = [scale / this.#scale, scale];
    this.svg.setAttribute("width", this.#size[0] * scale);
    this.svg.setAttribute("height", this.#size[1] * scale);
    const after = this.svg.getBoundingClientRect();
    this.view.scrollBy(after.x + (x - before.x) * factor - x, after.y + (y - before.y) * factor - y);
  }

  // All of it. To begin with, only its top if all would be too small to read.
  fit(whole = false) {
    const room = Math.min(this.view.clientWidth / this.#size[0], this.view.clientHeight / this.#size[1]);
    this.zoom((whole || room >= LEGIBLE ? Math.min(1, room * 0.995) : EASY) / this.#scale);
    this.view.scrollTo((this.view.scrollWidth - this.view.clientWidth) / 2, 0);
  }

  // Brings a box to the middle, or the start of one that is larger than the view.
  show(id) {
    if (this.#scale < LEGIBLE) this.zoom(EASY / this.#scale);
    const [view, at] = [this.view, this.find(id)].map((each) => each.getBoundingClientRect());
    this.view.scrollBy(at.x - view.x - (view.width - at.width) / 2, at.y - view.y - Math.max(MARGIN, (view.height - at.height) / 2));
  }

  #drag(start) {
    const [left, top, dragging] = [this.view.scrollLeft, this.view.scrollTop, new AbortController()];
    addEventListener("pointermove", ({ clientX, clientY }) => {
      const [across, down] = [clientX - start.clientX, clientY - start.clientY];
      if (Math.hypot(across, down) > 4) this.view.setPointerCapture(start.pointerId); // So that it ends in no click on a box.
      this.view.scrollTo(left - across, top - down);
    }, dragging);
    addEventListener("pointerup", () => dragging.abort(), dragging);
  }
}

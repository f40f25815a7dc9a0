"use strict";
// Names come from users' files, so they only ever become text nodes.
const data = JSON.parse(document.getElementById("data").textContent);
const [set, image, left, right, view, slider, stage] = ["set", "image", "left", "right", "view", "slider", "stage"]
  .map((id) => document.getElementById(id));
const COLOURS = ["#1f77b4", "#e8710a", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#17becf"];
// The point at the middle of every pane, as a share of the picture, and the zoom over a fit.
const camera = { x: 0.5, y: 0.5, zoom: 1, width: 1, height: 1 };
const current = () => data.sets[set.selectedIndex];

function make(tag, attributes = {}, ...children) {
  const inSvg = ["svg", "text", "line", "polyline", "circle"].includes(tag);
  const node = inSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const fill = (select, names) => select.replaceChildren(...names.map((name) => new Option(name)));
const row = (tag, cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));

function showSet() {
  const { images, layers } = current();
  fill(image, images);
  for (const side of [left, right]) fill(side, layers.map((layer) => layer.name));
  right.selectedIndex = layers.length - 1;
  showScores(-1, 1);
  showImages();
}

function showImages() {
  const { layers } = current();
  stage.hidden = !layers.length;
  slider.hidden = stage.hidden || view.value !== "slider";
  if (stage.hidden) return;
  const pair = [layers[left.selectedIndex], layers[right.selectedIndex]];
  const panes = view.value === "all" ? layers.map((layer) => [layer]) : [pair];
  const across = Math.ceil(Math.sqrt((panes.length * stage.clientWidth) / stage.clientHeight) - 0.2);
  stage.className = view.value;
  stage.style.gridTemplateColumns = `repeat(${Math.max(1, Math.min(panes.length, across))}, 1fr)`;
  stage.replaceChildren(...panes.map(makePane));
  place();
}

function makePane(layers) {
  const urls = layers.map((layer) => layer.urls[image.selectedIndex]);
  const pictures = urls.map((url) => {
    const picture = make("img", url ? { src: url, alt: "" } : { hidden: "" });
    picture.onload = place;
    return make("div", { class: "layer" }, picture);
  });
  const tags = layers.map((layer, n) => make("div", { class: "tag" }, layer.name + (urls[n] ? "" : ": not saved")));
  return make("div", { class: "pane" }, make("div", { class: "layers" }, ...pictures), ...tags);
}

function magnification() {
  const pane = stage.firstChild;
  return camera.zoom * Math.min(pane.clientWidth / camera.width, pane.clientHeight / camera.height);
}

function place() {
  const pictures = [...stage.querySelectorAll("img")].filter((picture) => picture.naturalWidth);
  stage.style.setProperty("--split", `${slider.value}%`);
  if (!pictures.length) return;
  camera.width = Math.max(...pictures.map((picture) => picture.naturalWidth));
  camera.height = Math.max(...pictures.map((picture) => picture.naturalHeight));
  const factor = magnification(), pane = stage.firstChild;
  const x = pane.clientWidth / 2 - camera.x * camera.width * factor;
  const y = pane.clientHeight / 2 - camera.y * camera.height * factor;
  stage.classList.toggle("sharp", factor >= 1);
  for (const picture of pictures) {
    // A small input is stretched over its result. A result that lacks a trimmed edge is not.
    const stretch = camera.width / picture.naturalWidth;
    const isTrimmed = camera.width - picture.naturalWidth < 8 && stretch < 1.2;
    picture.style.transform = `translate(${x}px, ${y}px) scale(${factor * (isTrimmed ? 1 : stretch)})`;
  }
}

function pan(dx, dy) {
  const inside = (share) => Math.min(1, Math.max(0, share));
  camera.x = inside(camera.x - dx / magnification() / camera.width);
  camera.y = inside(camera.y - dy / magnification() / camera.height);
  place();
}

function zoom(factor, dx = 0, dy = 0) {
  const before = camera.zoom;
  camera.zoom = Math.min(500, Math.max(1, before * factor));
  pan(dx * (1 - camera.zoom / before), dy * (1 - camera.zoom / before));
}

function fit() {
  Object.assign(camera, { x: 0.5, y: 0.5, zoom: 1 });
  place();
}

function step(select, by) {
  select.selectedIndex = (select.selectedIndex + by + select.length) % select.length;
  showImages();
}

function showScores(by, direction) {
  const { images, scores } = current(), section = document.getElementById("scores");
  section.hidden = !scores.length;
  const key = (n) => (by < 0 ? n : Number(scores[by].values[n]));
  const order = images.map((_, n) => n).sort((a, b) => direction * (key(a) - key(b)));
  const header = row("th", ["image", ...scores.map((column) => column.name)]);
  header.children[by + 1].setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  header.onclick = ({ target }) => showScores(target.cellIndex - 1, target.cellIndex - 1 === by ? -direction : 1);
  const text = (value) => (value === null ? "" : Number(value).toFixed(Math.abs(value) <= 1 ? 4 : 3));
  const body = make("tbody");
  for (const n of order) {
    const line = body.appendChild(row("td", [images[n], ...scores.map((column) => text(column.values[n]))]));
    line.onclick = () => {
      image.selectedIndex = n;
      showImages();
      scrollTo(0, 0);
    };
  }
  section.querySelector("table").replaceChildren(make("thead", {}, header), body);
}

function chart({ name, lines }, axis) {
  const points = lines.map((line) =>
    line.points.filter((point) => point[axis] !== null).map((point) => [point[axis] / (axis ? 60 : 1), point[2]]));
  const [xs, ys] = [0, 1].map((n) => points.flat().map((point) => point[n]));
  if (!xs.length) return "";
  const end = Math.max(...xs) || 1, low = Math.min(...ys), span = Math.max(...ys) - low || 1;
  const at = ([x, y]) => [55 + (395 * x) / end, 220 - (205 * (y - low)) / span];
  const svg = make("svg", { viewBox: "0 0 480 245", role: "img" });
  for (const share of [0, 0.25, 0.5, 0.75, 1]) {
    const [x, y] = at([share * end, low + share * span]);
    svg.append(
      make("line", { x1: 55, x2: 450, y1: y, y2: y, stroke: "#8884" }),
      make("text", { x: 50, y: y + 4, "text-anchor": "end" }, (low + share * span).toPrecision(4)),
      make("text", { x, y: 240, "text-anchor": "middle" }, String(Number((share * end).toPrecision(3)))),
    );
  }
  const legend = points.map((own, n) => {
    const colour = COLOURS[n % COLOURS.length];
    svg.append(make("polyline", { points: own.map(at).join(" "), fill: "none", stroke: colour, "stroke-width": 2 }));
    for (const [cx, cy] of own.map(at)) svg.append(make("circle", { cx, cy, r: 2.5, fill: colour }));
    return make("span", { style: `color: ${colour}` }, `● ${lines[n].name} `);
  });
  return make("figure", {}, make("figcaption", {}, `${name}, by ${axis ? "minute" : "step"}`), svg, ...legend);
}

const pointers = new Map();
stage.onpointerdown = (event) => {
  const split = stage.getBoundingClientRect().left + (stage.clientWidth * slider.value) / 100;
  const holdsSplit = view.value === "slider" && Math.abs(event.clientX - split) < 14;
  pointers.set(event.pointerId, { x: event.clientX, y: event.clientY, holdsSplit });
  stage.setPointerCapture(event.pointerId);
};
stage.onpointerup = stage.onpointercancel = (event) => pointers.delete(event.pointerId);
stage.onpointermove = ({ pointerId, clientX: x, clientY: y }) => {
  const last = pointers.get(pointerId), other = [...pointers.values()].find((pointer) => pointer !== last);
  if (!last) return;
  if (other) zoom(Math.hypot(x - other.x, y - other.y) / (Math.hypot(last.x - other.x, last.y - other.y) || 1));
  else if (last.holdsSplit) slider.value = (100 * (x - stage.getBoundingClientRect().left)) / stage.clientWidth;
  else pan(x - last.x, y - last.y);
  Object.assign(last, { x, y });
  place();
};
stage.onwheel = (event) => {
  event.preventDefault();
  const box = (event.target.closest(".pane") ?? stage).getBoundingClientRect();
  const factor = event.deltaY < 0 ? 1.25 : 0.8;
  zoom(factor, event.clientX - box.left - box.width / 2, event.clientY - box.top - box.height / 2);
};

const KEYS = {
  ArrowLeft: () => step(image, -1), ArrowRight: () => step(image, 1),
  ArrowUp: () => step(right, -1), ArrowDown: () => step(right, 1),
  "+": () => zoom(2), "=": () => zoom(2), "-": () => zoom(0.5), 0: fit, v: () => step(view, 1),
  x: () => {
    [left.selectedIndex, right.selectedIndex] = [right.selectedIndex, left.selectedIndex];
    showImages();
  },
};
for (let n = 0; n < 9; n++) KEYS[n + 1] = () => n < right.length && step(right, n - right.selectedIndex);
onkeydown = (event) => {
  const action = KEYS[event.key] ?? KEYS[event.key.toLowerCase()];
  if (!action || stage.hidden || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
};
for (const [id, action] of [["in", KEYS["+"]], ["out", KEYS["-"]], ["fit", fit]]) {
  document.getElementById(id).onclick = () => stage.hidden || action();
}
for (const select of [image, left, right, view]) select.onchange = showImages;
set.onchange = showSet;
slider.oninput = place;
onresize = showImages;

fill(set, data.sets.map((each) => each.name));
set.parentNode.hidden = data.sets.length < 2;
document.getElementById("summary").hidden = !data.table.length;
document.querySelector("#summary table").append(...data.table.map((cells, n) => row(n ? "td" : "th", cells)));
document.getElementById("curves").hidden = !data.curves.length;
document.querySelector(".charts").append(...data.curves.flatMap((curves) => [chart(curves, 0), chart(curves, 1)]));
showSet();

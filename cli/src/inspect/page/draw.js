// Elements, numbers and tables. Strings only ever become text nodes or attribute values.

const SVG_TAGS = new Set(["svg", "g", "rect", "path", "line", "text"]);
const MOST_ROWS = 5000;

function make(tag, attributes = {}, ...children) {
  const node = document.createElementNS(`http://www.w3.org/${SVG_TAGS.has(tag) ? "2000/svg" : "1999/xhtml"}`, tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child != null) node.append(child);
  }
  return node;
}

const grouped = (number) => number.toLocaleString("en");
const rounded = (number) => String(Number(number.toPrecision(3)));
const largest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), 0);
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const typeOf = (tensor) => `${tensor.type}[${tensor.shape.join(", ")}]`;
const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const tinted = (color) => `--color: ${color}`;

function inUnits(number, step, units) {
  const power = Math.min(Math.floor(Math.log(Math.max(number, 1)) / Math.log(step) + 1e-9), units.length - 1);
  return `${rounded(number / step ** power)} ${units[power]}`.trim();
}
const size = (bytes) => inUnits(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const amount = (count) => inUnits(count, 1000, ["", "k", "M", "G", "T"]);

const section = (title, remark, ...content) =>
  make("section", {}, make("h2", {}, title), make("p", {}, remark), content);
const swatch = (color) => make("span", { class: "swatch", style: tinted(color) });
const legend = (entries) =>
  make(
    "div",
    { class: "legend" },
    entries.map(([color, text]) => make("span", {}, swatch(color), text)),
  );
const facts = (rows) =>
  make(
    "table",
    {},
    rows.map(([key, value]) => make("tr", {}, make("td", {}, key), make("td", { class: "long" }, value))),
  );

// A column has a title and a `value` for each item, and perhaps a `color`. Numeric ones may have a `bar`.
function sortableTable(columns, items, attributesOf = () => ({})) {
  const isNumeric = columns.map((column) => items.length > 0 && typeof column.value(items[0]) === "number");
  const peaks = columns.map((column) => (column.bar ? largest(items.map(column.value)) || 1 : null));
  const cell = (item) => (column, i) => {
    const value = column.value(item);
    if (!isNumeric[i])
      return make("td", { class: column.long ? "long" : null }, column.color && swatch(column.color(item)), value);
    const style = column.bar ? `--share: ${(100 * value) / peaks[i]}%` : null;
    return make("td", { class: "number", style }, column.bar && value === 0 ? "" : grouped(value));
  };
  const body = make("tbody");
  const fill = (sorted) =>
    body.replaceChildren(
      ...sorted.slice(0, MOST_ROWS).map((item) => make("tr", attributesOf(item), columns.map(cell(item)))),
    );
  const headings = columns.map((column, i) => {
    const heading = make("th", { class: isNumeric[i] ? "number" : null }, make("button", {}, column.title));
    heading.onclick = () => {
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.setAttribute("aria-sort", column.bar ? "descending" : "ascending");
      const order = (a, b) => (a < b ? -1 : a > b ? 1 : 0) * (column.bar ? -1 : 1);
      fill([...items].sort((a, b) => order(column.value(a), column.value(b))));
    };
    return heading;
  });
  fill(items);
  const cut =
    items.length > MOST_ROWS ? make("p", {}, `The first ${grouped(MOST_ROWS)} of ${grouped(items.length)}.`) : null;
  return make("div", { class: "scroll" }, make("table", {}, make("thead", {}, make("tr", {}, headings)), body), cut);
}

// Anything with `data-tip` explains itself, and a click marks one tensor wherever it appears.
function listen() {
  const tip = document.getElementById("tip");
  document.addEventListener("pointermove", (event) => {
    const text = event.target.closest?.("[data-tip]")?.dataset.tip;
    tip.hidden = !text;
    tip.textContent = text ?? "";
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
    tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 8)}px`;
  });
  document.addEventListener("click", (event) => {
    const clicked = event.target.closest("[data-tensor]");
    if (!clicked) return;
    document.querySelectorAll(".chosen").forEach((node) => node.classList.remove("chosen"));
    for (const node of document.querySelectorAll(`[data-tensor="${clicked.dataset.tensor}"]`)) {
      node.classList.add("chosen");
      const pane = node.closest(".scroll");
      if (pane && node !== clicked) {
        pane.scrollTop += node.getBoundingClientRect().top - pane.getBoundingClientRect().top - pane.clientHeight / 2;
      }
    }
  });
}

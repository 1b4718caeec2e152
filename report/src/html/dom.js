// Building elements and formatting numbers. Strings only ever become text nodes, so no name can become markup.
const data = JSON.parse(document.getElementById("data").textContent);
const PLACES = ["local", "remote", "tiered", "cached", "unknown"];

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== null) element.setAttribute(name, value);
  }
  for (const child of children.flat(3)) if (child !== null && child !== false && child !== undefined) element.append(child);
  return element;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const note = (...text) => html("p", { class: "faint small" }, text);
const card = (...children) => html("div", { class: "card" }, children);
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const count = (number) => (number === null ? "–" : Math.round(number).toLocaleString("en"));
const seconds = (value) => (data.seconds < 1 ? `${Math.round(value * 1000)} ms` : `${value.toFixed(1)} s`);

function percent(part, whole) {
  if (!whole) return "–";
  return part > 0 && part / whole < 0.005 ? "<1%" : `${Math.round((100 * part) / whole)}%`;
}

function bytes(number) {
  if (number === null) return "–";
  const power = number < 1024 ? 0 : Math.floor(Math.log2(number) / 10);
  const value = number / 1024 ** power;
  return `${value.toFixed(power === 0 || value >= 100 ? 0 : 1)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power]}`;
}

// Shows the first few, and the rest on request.
function folded(items, shown) {
  const rest = items.slice(shown);
  return rest.length < 2 ? items : [items.slice(0, shown), html("details", {}, html("summary", {}, `${rest.length} more`), rest)];
}

// Each entry is a term and its elements. Entries with none are left out.
function definitions(entries) {
  return html("dl", {}, entries.filter(([, items]) => items?.length).map(([term, items]) => [html("dt", {}, term), html("dd", {}, items)]));
}

function choice(label, options, onchange) {
  const select = html("select", { onchange: () => onchange(select.value) }, options.map(([value, text]) => html("option", { value }, text)));
  return html("label", {}, `${label} `, select);
}

// The first column is a name.
function plainTable(headings, rows) {
  const row = (tag) => (cells) => html("tr", {}, cells.map((cell, index) => html(tag, { class: index ? null : "name" }, cell)));
  return html("div", { class: "scroll" }, html("table", {}, html("thead", {}, row("th")(headings)), html("tbody", {}, rows.map(row("td")))));
}

// Each section is an id, a title and its elements.
function showPage(sections) {
  const setTheme = (isDark) => { document.documentElement.dataset.theme = isDark ? "dark" : "light"; };
  const switchTheme = () => setTheme(document.documentElement.dataset.theme !== "dark");
  document.title = `memprof: ${data.title}`;
  setTheme(matchMedia("(prefers-color-scheme: dark)").matches);
  document.body.append(
    html("header", {}, html("h1", {}, data.title), html("p", { class: "faint" }, data.headline)),
    html("nav", {}, html("div", {}, sections.map(([id, title]) => html("a", { href: `#${id}` }, title)), html("button", { onclick: switchTheme }, "Light / dark"))),
    html("main", {}, sections.map(([id, title, view]) => html("section", { id }, html("h2", {}, title), view))));
}

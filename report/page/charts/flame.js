// A flame graph, with callers above what they call. Each box is a button, for the keyboard.

/** @import { FlameBoxes } from "page/types.js" */
/** @import { Child } from "page/ui/dom.js" */
import { html, refill } from "page/ui/dom.js";
import { bytes, count, counted, percent } from "page/ui/format.js";
import { searchBox } from "page/ui/table.js";
import { note } from "page/ui/widgets.js";

const ROW_PIXELS = 20;
/** A box is drawn if it has this share of the width, and named if it has ten times that. */
const NARROWEST = 0.002;

/**
 * @typedef {object} Box
 * @property {string} name
 * @property {number} total
 * @property {Box | null} parent
 * @property {Box[]} children
 * @property {number | null} line The frame that it leads to.
 * @property {number | null} object The object that it leads to.
 * @property {number} position Its position in the data that it came from.
 */

/**
 * @typedef {object} FlameOptions
 * @property {string} id
 * @property {Box[]} boxes The root is first, and a parent comes before its children.
 * @property {string} unit
 * @property {number} widestLeftOut
 * @property {(box: Box) => Child} onChoose Returns what to show below the graph.
 * @property {(box: Box) => string} [colour]
 * @property {(box: Box) => string} [remark] Adds to a box's tooltip.
 */

/**
 * Appends a box with no weight to a list, and to its parent.
 * @param {Box[]} boxes
 * @param {Box | null} parent
 * @param {string} name
 */
export function addBox(boxes, parent, name) {
  /** @type {Box} */
  const box = {
    name,
    parent,
    total: 0,
    children: [],
    line: null,
    object: null,
    position: boxes.length,
  };
  parent?.children.push(box);
  boxes.push(box);
  return box;
}

/** @param {FlameBoxes} data */
export function boxesOf(data) {
  /** @type {Box[]} */
  const boxes = [];
  for (const [position, parent] of data.parents.entries()) {
    const box = addBox(boxes, boxes[parent] ?? null, data.texts[data.names[position]]);
    box.total = data.totals[position];
    box.line = data.lines[position] ?? null;
    box.object = data.objects[position] ?? null;
  }
  return boxes;
}

/** @param {Box} box */
function usualColour({ name, object }) {
  if (object !== null) return "hsl(160 42% 72%)";
  // One function always has one colour.
  let hash = 0;
  for (const character of name) hash = (hash * 31 + character.charCodeAt(0)) % 997;
  return `hsl(${24 + (hash % 24)} 85% ${70 + (hash % 11)}%)`;
}

/** @param {FlameOptions} options */
export function flameGraph({ id, boxes, unit, colour = usualColour, ...options }) {
  const root = boxes[0];
  const graph = html("div", { id, class: "flame" });
  const status = html("p", { class: "note", role: "status" });
  const chosen = html("div", { class: "chosen" });
  let zoomed = root;
  let wanted = "";

  /** @param {number} total */
  function amount(total) {
    const text = unit === "bytes" ? bytes(total) : `${count(total)} ${unit}`;
    return `${text} (${percent(total / root.total)})`;
  }
  /** @param {Box} box */
  const matches = (box) => wanted !== "" && box.name.toLowerCase().includes(wanted);
  /** @type {(box: Box) => number} */
  const matchedTotal = (box) => (matches(box) ? box.total : d3.sum(box.children, matchedTotal));

  /** @param {Box} box */
  function choose(box) {
    zoomed = box;
    draw()?.focus({ preventScroll: true });
    refill(chosen, options.onChoose(box));
  }

  /** @param {PlacedBox} placed */
  function button({ box, row, left, width }) {
    const text = `${box.name}: ${amount(box.total)}${options.remark?.(box) ?? ""}`;
    const place = `top:${row * ROW_PIXELS}px;left:${100 * left}%;width:${100 * width}%`;
    const background = matches(box) ? "var(--match)" : colour(box);
    const attributes = {
      style: `${place};background:${background}`,
      "aria-label": text,
      "data-tip": text,
      onclick: () => choose(box),
    };
    return html("button", attributes, width >= 10 * NARROWEST && html("span", {}, box.name));
  }

  /** Returns the button of the box that fills the width. */
  function draw() {
    const placed = layOut(zoomed);
    const buttons = placed.map(button);
    refill(graph, buttons);
    graph.style.height = `${((d3.max(placed, ({ row }) => row) ?? 0) + 1) * ROW_PIXELS}px`;
    status.textContent = wanted
      ? `Matches: ${amount(matchedTotal(root))}`
      : `${zoomed.name}: ${amount(zoomed.total)}`;
    return buttons[placed.findIndex(({ box }) => box === zoomed)];
  }

  /** @param {string} text */
  function search(text) {
    wanted = text.trim().toLowerCase();
    draw();
  }

  graph.addEventListener("keydown", (event) => {
    if (event.key === "Escape") choose(root);
  });
  draw();
  const covers = `the names of all ${counted(boxes.length, "box")}, drawn or not`;
  const leftOut = `Boxes of up to ${amount(options.widestLeftOut)} are not on this page, and count only in their callers. `;
  return [
    searchBox({ label: "Search functions", covers }, "", search),
    status,
    graph,
    chosen,
    note(
      options.widestLeftOut > 0 && leftOut,
      "Choose a function to zoom in and see its line; boxes too narrow to draw appear then. ",
      "Choose a box above it, or press Escape, to zoom out. A name in brackets is an object.",
    ),
  ];
}

/** @typedef {{ box: Box, row: number, left: number, width: number }} PlacedBox */

/**
 * Places the callers of a box, the box itself, and all that it calls and that is wide enough.
 * @param {Box} zoomed
 */
function layOut(zoomed) {
  const callers = [];
  for (let box = zoomed.parent; box; box = box.parent) callers.unshift(box);
  /** @type {PlacedBox[]} */
  const placed = callers.map((box, row) => ({ box, row, left: 0, width: 1 }));

  /**
   * @param {Box} box
   * @param {number} row
   * @param {number} left
   */
  function place(box, row, left) {
    placed.push({ box, row, left, width: box.total / zoomed.total });
    for (const child of d3.sort(box.children, ({ total }) => -total)) {
      const width = child.total / zoomed.total;
      if (width < NARROWEST) break;
      place(child, row + 1, left);
      left += width;
    }
  }
  place(zoomed, callers.length, 0);
  return placed;
}

// The frame of a chart: its axes, its tooltip, and dragging over it. The labels are ordinary text,
// so they keep their size at any width.

/** @import { Axis } from "page/charts/axes.js" */
/** @import { Marks } from "page/charts/marks.js" */
/** @import { Child } from "page/ui/dom.js" */
import { html } from "page/ui/dom.js";
import { showTip } from "page/ui/tooltip.js";

const USUAL_HEIGHT = 150;
/** A press that moves fewer pixels than this is a click. */
const SHORTEST_DRAG = 4;

/** @typedef {{ x: number, y: number }} Point Shares of the plot, from its top left. */
/** @typedef {{ start: number, end: number }} Span Shares of its width or its height. */

/**
 * @typedef {object} Brush
 * @property {Span | null} selected
 * @property {(span: Span) => void} onSelect
 */

/**
 * @typedef {object} PlotOptions
 * @property {string} title
 * @property {Marks} marks
 * @property {Axis} [x]
 * @property {Axis} [y]
 * @property {(Span & { label: Child })[]} [rows] These stand in place of a y axis.
 * @property {number} [height] In pixels.
 * @property {boolean} [hidesTitle]
 * @property {(point: Point) => string | null} tip
 * @property {(point: Point) => void} [onClick]
 * @property {Brush} [brush]
 */

/** @param {number} share */
const css = (share) => `${100 * share}%`;

/**
 * @param {PlotOptions} options
 * @param {Child[]} below
 */
export function plot(options, ...below) {
  const { title, x, y, rows, marks, brush, height = USUAL_HEIGHT } = options;
  const area = html(
    "div",
    { class: `area ${brush ? "brushable" : ""}`, style: `height:${height}px` },
    y?.ticks.map(({ at }) => html("i", { class: "rule", style: `bottom:${css(at)}` })),
    marks.toSvg(title),
    brush?.selected && selectedSpan(brush.selected),
  );
  followPointer(area, options);

  const yLabels = html(
    "div",
    { class: "y-labels" },
    y?.ticks.map(({ at, text }) => html("span", { style: `top:${css(1 - at)}` }, text)),
    rows?.map(({ start, end, label }) =>
      html("span", { style: `top:${css((start + end) / 2)}` }, label),
    ),
  );
  const xLabels = x?.ticks.map(({ at, text }) => html("span", { style: `left:${css(at)}` }, text));
  return html(
    "figure",
    { class: rows ? "plot has-rows" : "plot" },
    !options.hidesTitle && html("figcaption", {}, title),
    html(
      "div",
      { class: "frame" },
      yLabels,
      area,
      xLabels && html("div", { class: "x-labels" }, xLabels),
    ),
    below,
  );
}

/**
 * Returns which of some equal parts a share falls into.
 * @param {number} share
 * @param {number} parts
 */
export function partAt(share, parts) {
  return Math.min(parts - 1, Math.floor(share * parts));
}

/** @param {Span} span */
function selectedSpan({ start, end }) {
  return html("i", { class: "selected", style: `left:${css(start)};width:${css(end - start)}` });
}

/**
 * @param {HTMLElement} area
 * @param {PlotOptions} options
 */
function followPointer(area, { tip, onClick, brush }) {
  /** @type {PointerEvent | null} */
  let press = null;
  /** @type {HTMLElement | null} */
  let preview = null;

  /** @param {PointerEvent} event */
  function pointOf(event) {
    const box = area.getBoundingClientRect();
    /** @param {number} share */
    const within = (share) => Math.min(1, Math.max(0, share));
    return {
      x: within((event.clientX - box.left) / box.width),
      y: within((event.clientY - box.top) / box.height),
    };
  }

  /** @param {PointerEvent} event */
  function draggedSpan(event) {
    if (!press || Math.abs(event.clientX - press.clientX) < SHORTEST_DRAG) return null;
    const ends = [pointOf(press).x, pointOf(event).x];
    return { start: Math.min(...ends), end: Math.max(...ends) };
  }

  function release() {
    press = null;
    preview?.remove();
  }

  area.classList.toggle("clickable", Boolean(onClick));
  area.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    press = event;
    area.setPointerCapture(event.pointerId);
  });
  area.addEventListener("pointermove", (event) => {
    showTip(tip(pointOf(event)), event);
    const span = draggedSpan(event);
    preview?.remove();
    if (brush && span) preview = area.appendChild(selectedSpan(span));
  });
  area.addEventListener("pointerup", (event) => {
    const span = draggedSpan(event);
    const wasPressed = press !== null;
    release();
    if (span) brush?.onSelect(span);
    else if (wasPressed) onClick?.(pointOf(event));
  });
  area.addEventListener("pointercancel", release);
}

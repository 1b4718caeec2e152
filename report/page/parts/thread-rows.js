// A chart with a row for each thread. The threads are grouped by node, and all of them are drawn.

/** @import { PlotOptions } from "page/charts/plot.js" */
/** @import { Selection } from "page/model/selection.js" */
/** @import { Child } from "page/ui/dom.js" */
import { Marks } from "page/charts/marks.js";
import { partAt, plot } from "page/charts/plot.js";
import { addressOf, goTo } from "page/model/address.js";
import { data } from "page/model/data.js";
import { threadLabel, threadLink } from "page/parts/links.js";
import { nodeColour, nodeName } from "page/parts/places.js";
import { html } from "page/ui/dom.js";
import { counted } from "page/ui/format.js";
import { note, swatch } from "page/ui/widgets.js";

/** With more threads than this, only the groups have labels. */
export const MOST_LABELS = 64;
const LABELLED_ROW_PIXELS = 15;
const TALLEST_ROW_PIXELS = 28;
/** A chart of few threads is stretched to this height, and one of many squeezed to the other. */
const SHORT_CHART_PIXELS = 180;
const TALL_CHART_PIXELS = 512;

/** @typedef {{ colour: string, opacity?: number, tip: string }} Cell */

/**
 * Returns the node that a thread mostly ran on, or is imagined on.
 * @param {Selection} selection
 * @param {number} thread
 */
export function nodeOfThread({ isPredicted }, thread) {
  return isPredicted ? data.threads[thread].imagined_node : data.threads[thread].node;
}

/**
 * @param {Selection} selection
 * @param {Map<number, (Cell | null)[]>} cells Each thread's row. All are equally long.
 * @param {Pick<PlotOptions, "title" | "x" | "brush"> & { nameBar: (column: number) => string }} options
 * @param {Child[]} below
 */
export function threadRows(selection, cells, options, ...below) {
  /** @param {number} thread */
  const nodeOf = (thread) => nodeOfThread(selection, thread);
  const threads = d3.sort(
    cells.keys(),
    (thread) => nodeOf(thread) ?? Infinity,
    (thread) => thread,
  );
  const rows = threads.map((thread) => cells.get(thread) ?? []);
  const isLabelled = threads.length <= MOST_LABELS;
  const marks = drawCells(rows, isLabelled ? 0.86 : 1);

  /** @type {NonNullable<PlotOptions["rows"]>} */
  const groups = [];
  for (const [node, members] of d3.group(threads, nodeOf)) {
    const start = threads.indexOf(members[0]) / threads.length;
    const text = `${nodeName(node)}: ${counted(members.length, "thread")}`;
    const label = [text, " ", swatch(nodeColour(selection, node))];
    groups.push({ start, end: start + members.length / threads.length, label });
    if (start > 0)
      marks.line(
        "var(--unknown)",
        [
          [0, start],
          [1, start],
        ],
        1,
      );
  }
  const labels = threads.map((thread, row) => ({
    start: row / threads.length,
    end: (row + 1) / threads.length,
    label: [threadLink(thread), groups.length > 1 && nodeMark(selection, nodeOf(thread))],
  }));

  /** @param {{ x: number, y: number }} point */
  function tip({ x, y }) {
    const row = partAt(y, threads.length);
    const column = partAt(x, rows[row].length);
    const thread = `${threadLabel(threads[row])}, on ${nodeName(nodeOf(threads[row]))}`;
    return `${thread}\n${options.nameBar(column)}\n${rows[row][column]?.tip ?? "no sample"}`;
  }
  return plot(
    {
      ...options,
      marks,
      tip,
      rows: isLabelled ? labels : groups,
      height: isLabelled
        ? labelledHeight(threads.length)
        : Math.max(TALL_CHART_PIXELS, threads.length),
      onClick: ({ y }) => goTo(addressOf(`thread-${threads[partAt(y, threads.length)]}`)),
    },
    below,
    isLabelled && groups.length > 1 && note("The number after each thread is its node."),
  );
}

/**
 * @param {Selection} selection
 * @param {number | null} node
 */
function nodeMark(selection, node) {
  const style = `border-color:${nodeColour(selection, node)}`;
  return html("b", { class: "node-mark", style, "data-tip": `On ${nodeName(node)}` }, node ?? "?");
}

/** @param {number} rowCount */
function labelledHeight(rowCount) {
  const stretched = Math.min(SHORT_CHART_PIXELS, rowCount * TALLEST_ROW_PIXELS);
  return Math.max(stretched, rowCount * LABELLED_ROW_PIXELS);
}

/**
 * @param {(Cell | null)[][]} rows
 * @param {number} thickness The share of its row that a cell fills.
 */
function drawCells(rows, thickness) {
  const marks = new Marks();
  const height = thickness / rows.length;
  for (const [row, cells] of rows.entries()) {
    const y = (row + (1 - thickness) / 2) / rows.length;
    const width = 1 / cells.length;
    for (const [column, cell] of cells.entries()) {
      if (cell) marks.box(cell.colour, { x: column * width, y, width, height }, cell.opacity);
    }
  }
  return marks;
}

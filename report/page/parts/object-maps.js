// The pictures of one object: who used which part of it when, and where its pages were.

/** @import { Selection } from "page/model/selection.js" */
/** @import { Cell } from "page/parts/thread-rows.js" */
/** @import { UsageData } from "page/types.js" */
import { bytesAxis, percentAxis } from "page/charts/axes.js";
import { stackedBars } from "page/charts/bars.js";
import { Marks } from "page/charts/marks.js";
import { plot } from "page/charts/plot.js";
import { frameLabel, lineOf } from "page/model/code.js";
import { data } from "page/model/data.js";
import { PLACES } from "page/model/places.js";
import {
  approximate,
  groupsOf,
  marked,
  overTime,
  placesOf,
  samples,
  weightOf,
} from "page/model/selection.js";
import { threadLabel } from "page/parts/links.js";
import { nodeColour, nodeName, placeLegend, placesText } from "page/parts/places.js";
import { threadRows } from "page/parts/thread-rows.js";
import { alongTime } from "page/parts/timeline.js";
import { CHOSEN_COLOURS, seriesColour } from "page/ui/colours.js";
import { html, refill } from "page/ui/dom.js";
import { bytes, count, counted, duration, percent } from "page/ui/format.js";
import { choice, columns, legend, note } from "page/ui/widgets.js";

const MOST_COLUMNS = 96;
/** A column of the map is at least this many bytes wide. */
const NARROWEST_COLUMN = 8;
/** With fewer dots than this, each is drawn larger. */
const FEW_DOTS = 1500;
/** The tooltip tells of a dot that is within this share of the plot from the pointer. */
const REACH = 0.03;

/** @param {number} id */
const timeOf = (id) => (samples.times[id] + 0.5) / samples.steps;
/** @param {number} id */
const offsetOf = (id) => ((samples.offsets[id] ?? 0) + 0.5) / samples.steps;

/**
 * Blocks of several sizes are laid over one another, so their axis is not in bytes.
 * @param {UsageData} usage
 */
function offsetScale({ smallest_block: smallest, largest_block: largest }) {
  if (smallest !== largest) return { axis: percentAxis(), name: percent };
  /** @param {number} share */
  const name = (share) => bytes(Math.round(share * largest));
  return { axis: bytesAxis(largest, { isExact: true, ticks: 4 }), name };
}

/**
 * @param {Selection} selection
 * @param {number[]} ids The object's selected samples. There is at least one.
 * @param {UsageData} usage
 */
export function objectMaps(selection, ids, usage) {
  const located = ids.filter((id) => samples.offsets[id] !== null);
  const [smallest, largest] = [usage.smallest_block, usage.largest_block].map(bytes);
  const sizes = smallest === largest ? "slightly different sizes" : `${smallest} to ${largest}`;
  const blocks = `${count(usage.block_count)} sampled blocks`;
  const overlaid =
    usage.smallest_block === usage.largest_block
      ? `${blocks} of one size are laid over one another.`
      : `${blocks} of ${sizes} are laid over one another, so an offset is a share of its own block.`;
  const gathered = weightOf(ids) - weightOf(located);
  return [
    columns(
      located.length > 0 && pagesByThread(selection, located, usage),
      html(
        "div",
        {},
        located.length > 0 && offsetByTime(selection, located, usage),
        pageNodes(selection, ids),
      ),
    ),
    usage.block_count > 1 && note(overlaid),
    gathered > 0 &&
      note(`${approximate(gathered)} samples are of gathers or scatters, and have no offset.`),
  ];
}

/**
 * @param {Selection} selection
 * @param {number[]} ids
 * @param {UsageData} usage
 */
function pagesByThread(selection, ids, usage) {
  const byThread = groupsOf(ids, (id) => samples.threads[id]);
  if (byThread.length === 0) return null;
  const columnCount = Math.min(
    MOST_COLUMNS,
    Math.ceil(usage.largest_block / NARROWEST_COLUMN) || 1,
  );
  const grid = byThread.map((own) =>
    d3.group(own.ids, (id) => Math.floor(offsetOf(id) * columnCount)),
  );
  const heaviest = d3.max(grid, (row) => d3.max(row.values(), weightOf)) ?? 1;

  /**
   * @param {number[] | undefined} own
   * @returns {Cell | null}
   */
  function cell(own) {
    if (!own) return null;
    const places = placesOf(selection, own);
    const colour = d3.sum(places) > 0 ? PLACES[d3.maxIndex(places)].colour : "var(--unknown)";
    const tip = `${approximate(weightOf(own))} samples: ${placesText(places) || "stores"}`;
    return { colour, opacity: 0.45 + (0.55 * weightOf(own)) / heaviest, tip };
  }
  const cells = new Map();
  for (const [row, { key }] of byThread.entries()) {
    cells.set(
      key,
      d3.range(columnCount).map((column) => cell(grid[row].get(column))),
    );
  }

  const { axis, name } = offsetScale(usage);
  /** @param {number} column */
  const nameBar = (column) =>
    `offset ${name(column / columnCount)} to ${name((column + 1) / columnCount)}`;
  const undrawn = selection.isWhole ? usage.thread_count - byThread.length : 0;
  return threadRows(
    selection,
    cells,
    { title: marked(selection, "Pages by thread"), x: axis, nameBar },
    placeLegend(placesOf(selection, ids)),
    note(
      `${counted(byThread.length, "thread")}. A staircase is parts that threads own, and full rows are sharing. `,
      undrawn > 0 &&
        `${counted(undrawn, "more thread")} used it too little to have a sample on this page.`,
    ),
  );
}

/**
 * The ways to colour a dot. Threads can be told apart by colour only if they are few.
 * @param {Selection} selection
 * @param {number[]} ids
 */
function colourings(selection, ids) {
  const threads = d3.sort(new Set(ids.map((id) => samples.threads[id] ?? Infinity)));
  const byThread = {
    value: "thread",
    text: "thread",
    /** @param {number} id */
    of(id) {
      const thread = samples.threads[id];
      if (thread === null) return { colour: seriesColour(-1), text: "other threads" };
      return { colour: seriesColour(threads.indexOf(thread)), text: threadLabel(thread) };
    },
  };
  /** @param {(number | null)[]} nodes */
  const byNode = (nodes) => (/** @type {number} */ id) => ({
    colour: nodeColour(selection, nodes[id]),
    text: nodeName(nodes[id]),
  });
  return [
    ...(threads.length <= CHOSEN_COLOURS ? [byThread] : []),
    {
      value: "node",
      text: marked(selection, "the thread's node"),
      of: byNode(selection.routes.from),
    },
    { value: "page", text: marked(selection, "the page's node"), of: byNode(selection.routes.to) },
  ];
}

/**
 * @param {Selection} selection
 * @param {number[]} ids
 * @param {UsageData} usage
 */
function offsetByTime(selection, ids, usage) {
  const ways = colourings(selection, ids);
  const { axis, name } = offsetScale(usage);
  const holder = html("div");

  /** @param {{ x: number, y: number }} point */
  function tip({ x, y }) {
    /** @param {number} id */
    const distance = (id) => Math.hypot(timeOf(id) - x, 1 - offsetOf(id) - y);
    const id = d3.least(ids, distance);
    if (id === undefined || distance(id) > REACH) return null;
    const thread = samples.threads[id];
    const line = lineOf(samples.stacks[id]);
    const access = samples.writes[id] ? "A write" : "A read";
    const what = `${access} at offset ${name(offsetOf(id))}, after ${duration(timeOf(id) * data.run.seconds)}`;
    return [what, thread !== null && threadLabel(thread), line !== null && frameLabel(line)]
      .filter(Boolean)
      .join("\n");
  }

  /** @param {string} chosen */
  function draw(chosen) {
    const way = ways.find(({ value }) => value === chosen) ?? ways[0];
    const marks = new Marks();
    const keys = new Map();
    for (const id of ids) {
      const key = way.of(id);
      keys.set(key.text, key);
      marks.dot(key.colour, timeOf(id), 1 - offsetOf(id), ids.length < FEW_DOTS ? 5 : 3);
    }
    const chart = {
      ...alongTime(selection),
      title: "Offset by time",
      marks,
      y: axis,
      height: 180,
      tip,
    };
    refill(holder, plot(chart, legend(d3.sort(keys.values(), ({ text }) => text))));
  }
  draw(ways[0].value);
  return [holder, choice("Colour by", ways, ways[0].value, draw)];
}

/**
 * A chart of pages that were all on one node would say nothing.
 * @param {Selection} selection
 * @param {number[]} ids
 */
function pageNodes(selection, ids) {
  const byNode = d3.sort(
    d3.group(ids, (id) => selection.routes.to[id]),
    ([node]) => node ?? Infinity,
  );
  if (byNode.length === 1) {
    const node = byNode[0][0];
    const verb = selection.isPredicted ? "would be" : "were";
    return note(
      node === null
        ? "The nodes of its pages are not known."
        : `All its sampled pages ${verb} on node ${node}.`,
    );
  }
  const series = byNode.map(([node, own]) => ({
    text: nodeName(node),
    colour: nodeColour(selection, node),
    values: overTime(own),
  }));
  const title = marked(selection, "Where its sampled pages were");
  return stackedBars({ ...alongTime(selection), title, series, height: 80 });
}

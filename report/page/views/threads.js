// All the threads, grouped by node, and one thread.

/** @import { Selection } from "page/model/selection.js" */
import { currentAddress } from "page/model/address.js";
import { data, objects } from "page/model/data.js";
import {
  ALL_SAMPLES,
  BINS,
  binOf,
  groupsOf,
  marked,
  placesOf,
  samples,
} from "page/model/selection.js";
import { BY_LINE, BY_OBJECT, breakdown } from "page/parts/breakdowns.js";
import {
  briefObjectLinks,
  objectLink,
  rankLink,
  threadLabel,
  threadLink,
} from "page/parts/links.js";
import { nodeColour, nodeLegend, nodeName, placeColumns } from "page/parts/places.js";
import { objectsUsed } from "page/parts/source.js";
import { MOST_LABELS, nodeOfThread, threadRows } from "page/parts/thread-rows.js";
import { alongTime, timeline } from "page/parts/timeline.js";
import { CHOSEN_COLOURS, seriesColour } from "page/ui/colours.js";
import { html } from "page/ui/dom.js";
import { count, counted } from "page/ui/format.js";
import { numberColumn, table } from "page/ui/table.js";
import { card, columns, definitions, legend, note, swatch } from "page/ui/widgets.js";
import { missingView } from "page/views/missing.js";

/** @param {Selection} selection */
export function threadsView(selection) {
  const threads = d3.range(data.threads.length);
  const heading = html("h2", {}, "Threads");
  if (threads.length === 0) return [heading, card(null, "No thread was sampled.")];
  const leftOut = data.thread_count - threads.length;
  return [
    heading,
    leftOut > 0 &&
      note(
        `These are the busiest ${count(threads.length)}. ${count(leftOut)} more were sampled; memreport --json lists them.`,
      ),
    timeline(selection),
    card(null, threadCharts(selection, threads)),
    card(null, threadTable(selection, threads), note("A thread that has no sample is not listed.")),
  ];
}

/**
 * @param {Selection} selection
 * @param {string} key
 */
export function threadView(selection, key) {
  const position = Number(key);
  const thread = data.threads[position];
  if (!thread) return missingView("thread", key, "threads");
  /** @param {number} id */
  const isOwn = (id) => samples.threads[id] === position;
  const ids = selection.ids.filter(isOwn);
  return [
    html("h2", {}, `Thread ${thread.tid} ${thread.name}`),
    card(
      null,
      definitions({
        Process: [String(thread.pid), thread.rank !== null && [", ", rankLink(thread.rank)]],
        "Mostly ran on": nodeName(thread.node),
        "Imagined on": thread.imagined_node !== null && nodeName(thread.imagined_node),
        "Seen to move": `${counted(thread.cpu_moves, "time")} between CPUs, and ${count(thread.node_moves)} between nodes`,
      }),
      threadCharts(selection, [position]),
    ),
    timeline(selection, isOwn),
    card("It uses", breakdown(selection, ids, BY_OBJECT)),
    card("It runs", breakdown(selection, ids, BY_LINE)),
  ];
}

/**
 * @param {Selection} selection
 * @param {number[]} threads
 */
function threadCharts(selection, threads) {
  return columns(nodesOverTime(selection, threads), objectsOverTime(selection, threads));
}

/**
 * A prediction imagines each thread on one node throughout.
 * @param {Selection} selection
 * @param {number[]} threads
 */
function nodesOverTime(selection, threads) {
  const cells = new Map();
  const seen = new Set();
  for (const thread of threads) {
    const { nodes_over_time: bins, imagined_node: imagined } = data.threads[thread];
    const row = bins.map((measured) => {
      if (measured === null) return null;
      const node = selection.isPredicted ? imagined : measured;
      seen.add(node);
      return { colour: nodeColour(selection, node), tip: nodeName(node) };
    });
    cells.set(thread, row);
  }
  const title = marked(selection, "The node that each thread ran on");
  return threadRows(
    selection,
    cells,
    { ...alongTime(selection), title },
    nodeLegend(selection, seen),
  );
}

/**
 * @param {number[]} ids
 * @returns {number | undefined}
 */
function busiestObject(ids) {
  return groupsOf(ids, (id) => samples.objects[id])[0]?.key;
}

/**
 * @param {Selection} selection
 * @param {number[]} threads
 */
function objectsOverTime(selection, threads) {
  // Each of very many threads has too few samples to tell by itself.
  const isPooled = threads.length > MOST_LABELS;
  /** @param {number | null} thread */
  const poolOf = (thread) =>
    isPooled && thread !== null ? nodeOfThread(selection, thread) : thread;
  const byPool = d3.rollup(ALL_SAMPLES, busiestObject, (id) => poolOf(samples.threads[id]), binOf);
  const busiest = threads.map((thread) =>
    d3.range(BINS).map((bin) => byPool.get(poolOf(thread))?.get(bin)),
  );
  const appearances = d3.rollups(
    busiest.flat().filter((object) => object !== undefined),
    ({ length }) => length,
    (object) => object,
  );
  const leading = d3
    .sort(appearances, ([, times]) => -times)
    .slice(0, CHOSEN_COLOURS)
    .map(([object]) => object);

  /** @param {number | undefined} object */
  function cell(object) {
    if (object === undefined) return null;
    return { colour: seriesColour(leading.indexOf(object)), tip: objects[object].name };
  }
  const cells = new Map(threads.map((thread, row) => [thread, busiest[row].map(cell)]));
  const entries = leading.map((object, position) => ({
    colour: seriesColour(position),
    text: objectLink(objects[object]),
  }));
  const others = appearances.length - leading.length;
  const title = `The object that ${isPooled ? "each node's threads" : "it"} used most`;
  const rest =
    others > 0 ? [{ colour: seriesColour(-1), text: counted(others, "other object") }] : [];
  return threadRows(
    selection,
    cells,
    { ...alongTime(selection), title },
    legend([...entries, ...rest]),
  );
}

/**
 * @param {Selection} selection
 * @param {number[]} threads
 */
export function threadTable(selection, threads) {
  const isExact = selection.isWhole && !selection.isPredicted;
  const byThread = d3.group(selection.ids, (id) => samples.threads[id]);
  const rows = threads.map((position) => {
    const ids = byThread.get(position) ?? [];
    const thread = data.threads[position];
    const places = isExact ? thread.places : placesOf(selection, ids);
    return { position, thread, ids, places, node: nodeOfThread(selection, position) };
  });
  /**
   * The commas let a search tell node 1 from node 10.
   * @param {{ position: number, node: number | null }} row
   */
  const words = ({ position, node }) =>
    `${threadLabel(position)}, ${nodeName(node)},`.toLowerCase();
  return table({
    id: "thread-table",
    rows: d3.sort(
      rows,
      ({ node }) => node ?? Infinity,
      ({ position }) => position,
    ),
    search: {
      label: "Search threads",
      text: currentAddress().parameters.get("search"),
      covers: `the ids, names, ranks and nodes of ${counted(rows.length, "thread")}`,
      matcher: (wanted) => (row) => words(row).includes(wanted),
    },
    columns: [
      {
        heading: "Thread",
        style: "text",
        value: ({ thread }) => thread.tid,
        cell: ({ position, thread }) => threadLink(position, `${thread.tid} ${thread.name}`),
      },
      rows.some(({ thread }) => thread.rank !== null) && {
        heading: "Rank",
        style: "text",
        value: ({ thread }) => thread.rank,
        cell: ({ thread }) => thread.rank !== null && rankLink(thread.rank),
      },
      {
        heading: marked(selection, "Node"),
        style: "text",
        value: ({ node }) => node,
        cell: ({ node }) => [swatch(nodeColour(selection, node)), nodeName(node)],
      },
      ...placeColumns(selection, rows, { isExact }),
      numberColumn(
        "Node moves",
        ({ thread }) => thread.node_moves,
        count,
        "How often it was seen to change node, in the whole run",
      ),
      { heading: "Uses", style: "name", cell: ({ ids }) => briefObjectLinks(objectsUsed(ids), 2) },
    ],
  });
}

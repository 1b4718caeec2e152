// The nodes: the samples between each pair, the latencies, and the hardware's counters.

/** @import { Selection } from "page/model/selection.js" */
/** @import { CounterData, MatrixCell, NodeData } from "page/types.js" */
import { stackedBars } from "page/charts/bars.js";
import { data } from "page/model/data.js";
import { PLACES, STORE } from "page/model/places.js";
import { approximate, marked, samples, weightOf } from "page/model/selection.js";
import { latencyCard } from "page/parts/hardware.js";
import { link } from "page/parts/links.js";
import { memoryName, placeOfRoute } from "page/parts/machine.js";
import { nodeColour, nodeName } from "page/parts/places.js";
import { nodeOfThread } from "page/parts/thread-rows.js";
import { alongTime, timeline } from "page/parts/timeline.js";
import { html } from "page/ui/dom.js";
import { UNKNOWN, bytes, count, counted, percent, shareOf } from "page/ui/format.js";
import { numberColumn, table } from "page/ui/table.js";
import { card, columns, note, swatch } from "page/ui/widgets.js";

/** @param {Selection} selection */
export function nodesView(selection) {
  const isExact = selection.isWhole && !selection.isPredicted;
  const cells = isExact ? selection.machine.matrix : cellsOf(selection);
  const { shown, count: counterCount } = data.counters;
  return [
    html("h2", {}, "Nodes"),
    timeline(selection),
    card(
      marked(selection, "From each node's CPUs to each node's memory"),
      cells.length > 0
        ? matrix(selection, cells, isExact ? count : approximate)
        : note("No sample has both its nodes known."),
    ),
    card(selection.isPredicted ? "The imagined nodes" : "The nodes", nodeTable(selection, cells)),
    latencyCard(selection, selection.ids) ??
      (samples.cycles.length === 0 && note("Latency was not measured.")),
    shown.length > 0 &&
      card("Counters", columns(shown.map((counter) => counterChart(selection, counter)))),
    counterCount > shown.length &&
      note(`memreport --json has ${counted(counterCount - shown.length, "more counter")}.`),
  ];
}

/**
 * @param {Selection} selection
 * @returns {MatrixCell[]}
 */
function cellsOf({ ids, routes }) {
  /** @param {number} place */
  const isInMemory = (place) => place !== STORE && PLACES[place].name !== "cached";
  const inMemory = ids.filter((id) => isInMemory(routes.places[id]));
  const sums = d3.flatRollup(
    inMemory,
    weightOf,
    (id) => routes.from[id],
    (id) => routes.to[id],
  );
  return sums.flatMap(([from, to, weight]) =>
    from === null || to === null ? [] : { from, to, samples: weight },
  );
}

/**
 * @param {Selection} selection
 * @param {MatrixCell[]} cells
 * @param {(samples: number) => string} format
 */
function matrix({ machine }, cells, format) {
  const memories = machine.nodes.filter(({ memory }) => memory !== null);
  const all = d3.sum(cells, (cell) => cell.samples);
  const heaviest = d3.max(cells, (cell) => cell.samples) ?? 1;
  const byRoute = d3.index(
    cells,
    ({ from }) => from,
    ({ to }) => to,
  );

  /**
   * @param {NodeData} from
   * @param {NodeData} to
   */
  function cell(from, to) {
    const weight = byRoute.get(from.id)?.get(to.id)?.samples ?? 0;
    const place = placeOfRoute(to, from.local_memory === to.id);
    const distance = new Map(from.distances).get(to.id);
    const far =
      distance === undefined ? "" : `\nThe firmware's distance is ${distance}, where local is 10.`;
    const style = `background:color-mix(in srgb, var(--${place}) ${4 + (50 * weight) / heaviest}%, transparent)`;
    const tip = `From node ${from.id} to node ${to.id}: ${format(weight)} ${data.run.accesses}, ${place}${far}`;
    return html("td", { style, "data-tip": tip }, percent(weight / all));
  }
  const headings = memories.map((node) =>
    html("th", {}, nodeName(node.id), html("div", { class: "note" }, memoryName(node))),
  );
  const rows = machine.nodes
    .filter((node) => node.local_memory !== null)
    .map((from) =>
      html(
        "tr",
        {},
        html("th", {}, nodeName(from.id)),
        memories.map((to) => cell(from, to)),
      ),
    );
  return [
    html(
      "div",
      { class: "scroll" },
      html(
        "table",
        { id: "matrix" },
        html("tr", {}, html("td", { class: "note" }, "from ↓ to →"), headings),
        rows,
      ),
    ),
    note(
      "Weight off the diagonal is traffic that is not local, and weight in one column is an overloaded node. ",
      machine === data.measured &&
        "Unlike the verdict, this also counts stacks and objects that are likely cached.",
    ),
  ];
}

/**
 * @param {Selection} selection
 * @param {MatrixCell[]} cells
 */
function nodeTable(selection, cells) {
  const { nodes } = selection.machine;
  const all = d3.sum(cells, (cell) => cell.samples);
  /** @param {"from" | "to"} end */
  const shareAt = (end) => (/** @type {NodeData} */ node) =>
    shareOf(
      d3.sum(cells, (cell) => (cell[end] === node.id ? cell.samples : 0)),
      all,
    );
  const threadCounts = d3.rollup(
    d3.range(data.threads.length),
    ({ length }) => length,
    (thread) => nodeOfThread(selection, thread),
  );
  /** @param {NodeData} node */
  function threadsCell({ id }) {
    const threads = threadCounts.get(id);
    return threads
      ? link("threads", counted(threads, "thread"), { search: `${nodeName(id)},` })
      : UNKNOWN;
  }
  return table({
    id: "node-table",
    rows: nodes,
    shown: nodes.length,
    columns: [
      {
        heading: "Node",
        style: "text",
        cell: ({ id }) => [swatch(nodeColour(selection, id)), nodeName(id)],
      },
      numberColumn("Socket", ({ socket }) => socket),
      !selection.isPredicted && {
        heading: "CPUs",
        style: "name",
        cell: ({ cpus }) => cpus ?? "none",
      },
      { heading: "Memory", style: "text", cell: memoryName },
      !selection.isPredicted && numberColumn("Size", (node) => node.memory_bytes, bytes),
      { heading: "Threads", cell: threadsCell },
      numberColumn("Accesses made", shareAt("from"), percent),
      numberColumn("Accesses served", shareAt("to"), percent),
    ],
  });
}

/**
 * @param {Selection} selection
 * @param {CounterData} counter
 */
function counterChart(selection, { name, socket, is_scaled: isScaled, rates }) {
  const scope = socket === null ? "this program" : `all of socket ${socket}`;
  const title = `${name} each second, ${scope}${isScaled ? ", scaled" : ""}`;
  if (rates.every((rate) => rate === null)) return note(`${title}: absent.`);
  const series = [{ text: name, colour: "var(--series0)", values: rates }];
  return stackedBars({
    ...alongTime(selection),
    title,
    series,
    isBytes: name.endsWith("bytes"),
    height: 90,
  });
}

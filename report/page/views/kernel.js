// The kernel's side of the run: page faults, balancing, and what moved. The sentences and the
// tables come ready-made, as the terminal has them.

/** @import { Selection } from "page/model/selection.js" */
/** @import { FaultsData, SectionPart } from "page/types.js" */
import { edgeAxis } from "page/charts/axes.js";
import { stackedBars } from "page/charts/bars.js";
import { data, objects } from "page/model/data.js";
import { objectLink, threadLink } from "page/parts/links.js";
import { alongTime } from "page/parts/timeline.js";
import { html } from "page/ui/dom.js";
import { capitalised, duration } from "page/ui/format.js";
import { table } from "page/ui/table.js";
import { card, columns, note, withCode } from "page/ui/widgets.js";

/** @type {{ text: "minor" | "major", colour: string }[]} */
const KINDS = [
  { text: "minor", colour: "var(--series0)" },
  { text: "major", colour: "var(--series1)" },
];

/** @param {Selection} selection */
export function kernelView(selection) {
  const cards = data.kernel.map(({ title, parts }, section) =>
    card(
      title,
      parts.map((part, position) => partView(part, `kernel-${section}-${position}`)),
      section === 0 && data.faults && faultCharts(selection, data.faults),
    ),
  );
  return [html("h2", {}, "Faults and moves, in the whole run"), cards];
}

/**
 * Links the name of an object or a thread, with which a cell may start.
 * @param {string} text
 */
function linkedName(text) {
  const object = objects.find(({ name }) => text === name || text.startsWith(`${name}: `));
  if (object) return [objectLink(object), text.slice(object.name.length)];
  const thread = data.threads.findIndex(({ tid, name }) => text === `${tid} ${name}`);
  return thread >= 0 ? threadLink(thread) : text;
}

/**
 * The terminal's tables end with the name. One whose last heading is empty is its chart.
 * @param {SectionPart} part
 * @param {string} id
 */
function partView(part, id) {
  if ("text" in part) return html("p", {}, withCode(part.text));
  const { headings, rows } = part.table;
  const last = headings.length - 1;
  if (headings[last] === "") return null;
  const figures = headings.slice(0, last).map((heading, column) => ({
    heading: capitalised(heading),
    cell: (/** @type {string[]} */ row) => row[column],
  }));
  return table({
    id,
    rows,
    columns: [
      { heading: capitalised(headings[last]), style: "name", cell: (row) => linkedName(row[last]) },
      ...figures,
    ],
  });
}

/**
 * @param {Selection} selection
 * @param {FaultsData} faults
 */
function faultCharts(selection, faults) {
  const { latencies } = faults;
  const series = KINDS.map((kind) => ({ ...kind, values: faults[kind.text] }));
  const starts = latencies.map((bucket) => bucket.from_ns / 1e9);
  const histograms = KINDS.filter(({ text }) => latencies.some((bucket) => bucket[text] > 0)).map(
    (kind) =>
      stackedBars({
        title: `Latency of ${kind.text} faults`,
        series: [{ ...kind, values: latencies.map((bucket) => bucket[kind.text]) }],
        x: edgeAxis(starts.map(duration)),
        nameBar: (bar) => `${duration(starts[bar])} to ${duration(2 * starts[bar])}`,
      }),
  );
  return [
    columns(
      stackedBars({ ...alongTime(selection), title: "Faults over time", series }),
      histograms,
    ),
    note(
      "A minor fault gives a page memory, and a major one reads it from a disk. ",
      latencies.length === 0 && "Record with --faults full to measure how long they take.",
    ),
  ];
}

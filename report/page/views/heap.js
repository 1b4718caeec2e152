// The heap: its totals, its size over time, and the sites that hold and leak the most.

/** @import { PageObject } from "page/model/data.js" */
/** @import { Selection } from "page/model/selection.js" */
/** @import { BlocksData, HeapLines } from "page/types.js" */
import { stackedBars } from "page/charts/bars.js";
import { data, objects } from "page/model/data.js";
import { quotedLine } from "page/parts/links.js";
import { NAME_COLUMN, objectSearch } from "page/parts/object-table.js";
import { alongTime } from "page/parts/timeline.js";
import { html } from "page/ui/dom.js";
import { bytes, count, counted, percent, shareOf } from "page/ui/format.js";
import { numberColumn, table } from "page/ui/table.js";
import { card, columns, note, tile, tiles } from "page/ui/widgets.js";

const LINES_SHOWN = 6;
const LIFETIMES = [
  "< 1 µs",
  "< 10 µs",
  "< 100 µs",
  "< 1 ms",
  "< 10 ms",
  "< 100 ms",
  "< 1 s",
  "≥ 1 s",
  "never freed",
];

/** @typedef {{ object: PageObject, blocks: BlocksData }} Site */

/** @param {Site[]} sites */
function totalsText(sites) {
  const { heap } = data;
  const peak = d3.sum(sites, ({ blocks }) => blocks.peak_bytes);
  const unfreed = d3.sum(sites, ({ blocks }) => blocks.unfreed_bytes);
  const allocations = d3.sum(sites, ({ blocks }) => blocks.count);
  return [
    `${bytes(peak)} at the peak (${percent(shareOf(peak, heap.peak_bytes))})`,
    `${bytes(unfreed)} never freed (${percent(shareOf(unfreed, heap.unfreed_bytes))})`,
    `and ${counted(allocations, "allocation")} (${percent(shareOf(allocations, heap.allocations))})`,
  ].join(", ");
}

/** @param {Selection} selection */
export function heapView(selection) {
  const { heap } = data;
  const heading = html("h2", {}, "Heap");
  if (heap.site_count === 0) return [heading, card(null, "No heap blocks were recorded.")];
  const series = [{ text: "live", colour: "var(--series0)", values: heap.over_time }];
  return [
    heading,
    card(
      null,
      tiles(
        tile("At the peak", bytes(heap.peak_bytes), "each process at its own"),
        tile("Never freed", bytes(heap.unfreed_bytes), "still alive at the end"),
        tile("Allocations", count(heap.allocations), `of ${bytes(heap.bytes)} in all`),
        tile("Sites", count(heap.site_count), "call stacks that allocate"),
      ),
      stackedBars({
        ...alongTime(selection),
        title: "Live heap bytes",
        series,
        isBytes: true,
        height: 110,
      }),
      !selection.isWhole &&
        note("The heap's figures are of the whole run. memreport --from and --to narrow them."),
    ),
    columns(
      linesCard("peak-lines", "Held at the peak, by line", heap.at_peak, heap.peak_bytes),
      linesCard("unfreed-lines", "Never freed, by line", heap.unfreed, heap.unfreed_bytes),
    ),
    sitesCard(),
  ];
}

/**
 * These sums are of every site, whether or not the page has room for it.
 * @param {string} id
 * @param {string} title
 * @param {HeapLines} lines
 * @param {number} total
 */
function linesCard(id, title, { shown, count: lineCount }, total) {
  if (shown.length === 0) return card(title, "Nothing.");
  const rest = total - d3.sum(shown, (line) => line.bytes);
  return card(
    title,
    table({
      id,
      rows: shown,
      shown: LINES_SHOWN,
      summary: () =>
        lineCount > shown.length &&
        `${counted(lineCount - shown.length, "lesser line")} have ${bytes(rest)}.`,
      columns: [
        {
          heading: "Line",
          style: "name",
          cell: ({ frame }) => (frame === null ? "no call stack" : quotedLine(frame)),
        },
        numberColumn("Bytes", (line) => line.bytes, bytes),
        numberColumn("Share", (line) => line.bytes / total, percent),
      ],
    }),
  );
}

function sitesCard() {
  const { heap } = data;
  /** @type {Site[]} */
  const sites = objects.flatMap((object) =>
    object.kind === "heap" && object.blocks ? { object, blocks: object.blocks } : [],
  );
  const leftOut = heap.site_count - sites.length;
  const scope =
    leftOut > 0
      ? `${count(sites.length)} of the ${count(heap.site_count)} sites`
      : `all ${counted(sites.length, "site")}`;
  /** @param {Site} site */
  const held = ({ blocks }) => Math.max(blocks.peak_bytes ?? 0, blocks.unfreed_bytes ?? 0);
  return card(
    "Sites, by the bytes that they held at the peak or never freed",
    table({
      id: "heap-table",
      rows: d3.sort(
        sites,
        (site) => -held(site),
        ({ blocks }) => -blocks.bytes,
      ),
      search: objectSearch(scope),
      summary: (matches) => `All ${count(matches.length)} have ${totalsText(matches)}.`,
      columns: [
        NAME_COLUMN,
        numberColumn("At the peak", ({ blocks }) => blocks.peak_bytes, bytes),
        numberColumn("Never freed", ({ blocks }) => blocks.unfreed_bytes, bytes),
        numberColumn("Allocations", ({ blocks }) => blocks.count),
        numberColumn("Allocated", ({ blocks }) => blocks.bytes, bytes),
        numberColumn(
          "Usual lifetime",
          ({ blocks }) => blocks.usual_lifetime ?? LIFETIMES.length - 1,
          (at) => LIFETIMES[at ?? 0],
        ),
      ],
    }),
    leftOut > 0 &&
      note(
        `${count(leftOut)} lesser sites have the rest, and are not on this page; memreport --csv lists them all.`,
      ),
  );
}

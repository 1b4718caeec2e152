// What is predicted if the program had less DRAM.

/** @import { CapacityData, TieringData } from "page/types.js" */
import { bytesAxis, percentAxis } from "page/charts/axes.js";
import { Marks } from "page/charts/marks.js";
import { plot } from "page/charts/plot.js";
import { html } from "page/ui/dom.js";
import { bytes, percent } from "page/ui/format.js";
import { numberColumn, table } from "page/ui/table.js";
import { card, legend, note } from "page/ui/widgets.js";

/** @type {{ text: string, colour: string, share: (point: CapacityData) => number | null }[]} */
const WAYS = [
  {
    text: "by object, as a plan moves them",
    colour: "var(--series0)",
    share: (point) => point.fast_share,
  },
  {
    text: "by page, as the kernel moves them",
    colour: "var(--series1)",
    share: (point) => point.fast_share_by_page,
  },
];

/** @param {number | null} share */
const shareOrNoFit = (share) => (share === null ? "no plan fits" : percent(share));

/** @param {TieringData} tiering */
export function tieringView({ answer, points, notes }) {
  return [
    html("h2", { class: "verdict-title" }, answer),
    card(
      null,
      points.length > 1 && capacityChart(points),
      table({
        id: "capacities",
        rows: points,
        shown: points.length,
        columns: [
          numberColumn("DRAM", ({ capacity }) => capacity, bytes),
          numberColumn("Accesses in DRAM, by object", (point) => point.fast_share, shareOrNoFit),
          numberColumn("In the slow tier, by object", (point) => point.slow_bytes, bytes),
          numberColumn("Accesses in DRAM, by page", (point) => point.fast_share_by_page, percent),
          numberColumn("In the slow tier, by page", (point) => point.slow_bytes_by_page, bytes),
        ],
      }),
      notes.map((text) => note(text)),
    ),
  ];
}

/** @param {CapacityData[]} points */
function capacityChart(points) {
  const x = bytesAxis(d3.max(points, ({ capacity }) => capacity) ?? 0, { isExact: true });
  const marks = new Marks();
  for (const { colour, share } of WAYS) {
    const known = points.filter((point) => share(point) !== null);
    /** @type {[number, number][]} */
    const places = known.map((point) => [point.capacity / x.end, 1 - (share(point) ?? 0)]);
    if (places.length > 1) marks.line(colour, places);
    for (const [across, down] of places) marks.dot(colour, across, down, 7);
  }

  /** @param {{ x: number }} pointer */
  function tip(pointer) {
    const nearest =
      d3.least(points, ({ capacity }) => Math.abs(capacity / x.end - pointer.x)) ?? points[0];
    const lines = WAYS.map(({ text, share }) => `${shareOrNoFit(share(nearest))} ${text}`);
    return [`With ${bytes(nearest.capacity)} of DRAM`, ...lines].join("\n");
  }
  const title = "Accesses predicted to stay in DRAM, by its capacity";
  return plot({ title, marks, x, y: percentAxis(), height: 220, tip }, legend(WAYS));
}

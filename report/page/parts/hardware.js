// What the CPU itself measured: the level that served each access, and how long that took.

/** @import { Selection } from "page/model/selection.js" */
/** @import { HardwareData, UsageData } from "page/types.js" */
import { edgeAxis } from "page/charts/axes.js";
import { stackedBars } from "page/charts/bars.js";
import { Marks } from "page/charts/marks.js";
import { partAt, plot } from "page/charts/plot.js";
import { data } from "page/model/data.js";
import { BINS, approximate, overTime, samples, weightOf } from "page/model/selection.js";
import { alongTime, nameBin } from "page/parts/timeline.js";
import { html } from "page/ui/dom.js";
import { capitalised, count, percent, shareOf } from "page/ui/format.js";
import { numberColumn, table } from "page/ui/table.js";
import { card, columns, definitions, note } from "page/ui/widgets.js";

const ROW_PIXELS = 18;

/**
 * Loads and stores each have a card, and are never added up.
 * @param {UsageData} usage
 */
export function hardwareCards({ hardware, stores, far_stores: farStores }) {
  const hasLoads = hardware !== null && hardware.levels.length > 0;
  return columns(
    hasLoads && accessCard(data.run.accesses, hardware, null),
    stores && accessCard("stores", stores, farStores),
  );
}

/**
 * @param {string} accesses
 * @param {HardwareData} measured
 * @param {number | null} farStores
 */
function accessCard(accesses, { levels, hitm, tlb_misses: tlbMisses, latency }, farStores) {
  const all = d3.sum(levels, (level) => level.samples);
  const [median, nineTenths, nearlyAll] = (latency ?? []).map(count);
  const cycles = `Half took up to ${median} cycles, 90% up to ${nineTenths}, and 99% up to ${nearlyAll}.`;
  return card(
    `${capitalised(accesses)} in the whole run`,
    table({
      id: `levels-of-${accesses}`,
      rows: levels,
      columns: [
        {
          heading: "Served by",
          style: "name",
          cell: ({ name, meaning }) => [html("code", {}, name), ` ${meaning}`],
        },
        numberColumn(capitalised(accesses), (level) => level.samples),
        numberColumn("Share", (level) => level.samples / all, percent),
      ],
    }),
    definitions({
      Latency: latency && [cycles, note(data.terms.latency)],
      HITM: `${count(hitm)}: ${data.terms.hitm}`,
      "TLB misses": `${count(tlbMisses)}: ${data.terms.tlb_miss}`,
      "Not local":
        farStores !== null &&
        `${percent(shareOf(farStores, all))} were to a page that is not local, and not known to hit a cache`,
    }),
  );
}

/**
 * Returns the charts of some samples' latencies, if any was measured.
 * @param {Selection} selection
 * @param {number[]} ids
 */
export function latencyCard(selection, ids) {
  const timed = ids.filter((id) => typeof samples.cycles[id] === "number");
  if (timed.length === 0) return null;
  const byPower = d3.group(timed, (id) => Math.floor(Math.log2(samples.cycles[id] || 1)));
  const powers = d3.range(d3.min(byPower.keys()) ?? 0, (d3.max(byPower.keys()) ?? 0) + 1);
  const classes = powers.map((power) => ({
    least: count(2 ** power),
    name: `${count(2 ** power)} to ${count(2 ** (power + 1) - 1)} cycles`,
    ids: byPower.get(power) ?? [],
  }));

  const accesses = capitalised(data.run.accesses);
  const histogram = stackedBars({
    title: `${accesses} by latency in cycles`,
    series: [
      {
        text: data.run.accesses,
        colour: "var(--series0)",
        values: classes.map((own) => weightOf(own.ids)),
      },
    ],
    x: edgeAxis(classes.map(({ least }) => least)),
    nameBar: (bar) => classes[bar].name,
  });
  return card("Latency", columns(histogram, latencyOverTime(selection, classes.toReversed())));
}

/**
 * @param {Selection} selection
 * @param {{ least: string, name: string, ids: number[] }[]} classes The slowest is first.
 */
function latencyOverTime(selection, classes) {
  const grid = classes.map(({ ids }) => overTime(ids));
  const heaviest = d3.max(grid.flat()) ?? 1;
  const height = 1 / classes.length;
  const marks = new Marks();
  for (const [row, bins] of grid.entries()) {
    for (const [bin, weight] of bins.entries()) {
      const place = { x: bin / BINS, y: row * height, width: 1 / BINS, height };
      if (weight > 0) marks.box("var(--series0)", place, 0.2 + (0.8 * weight) / heaviest);
    }
  }
  const ticks = classes.map(({ least }, row) => ({ at: 1 - (row + 1) * height, text: least }));
  return plot({
    ...alongTime(selection),
    title: "Latency in cycles over time",
    marks,
    y: { end: 1, ticks },
    height: Math.max(130, classes.length * ROW_PIXELS),
    tip({ x, y }) {
      const row = partAt(y, classes.length);
      const bin = partAt(x, BINS);
      return `${nameBin(bin)}\n${classes[row].name}: ${approximate(grid[row][bin])}`;
    },
  });
}

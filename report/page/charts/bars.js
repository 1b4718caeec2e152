// Stacked bars of one width.

/** @import { Axis, AxisMaker } from "page/charts/axes.js" */
/** @import { Brush } from "page/charts/plot.js" */
/** @import { Child } from "page/ui/dom.js" */
import { bytesAxis, countAxis } from "page/charts/axes.js";
import { Marks } from "page/charts/marks.js";
import { partAt, plot } from "page/charts/plot.js";
import { bytes, count } from "page/ui/format.js";
import { legend } from "page/ui/widgets.js";

/** A y axis has about one tick for this many pixels. */
const PIXELS_FOR_A_TICK = 36;
const MOST_BARS_WITH_GAPS = 40;

/** @typedef {{ text: string, colour: string, values: (number | null)[] }} Series */

/**
 * @typedef {object} BarOptions
 * @property {string} title
 * @property {Series[]} series Each has a value for each bar. A null leaves a gap.
 * @property {Axis} x
 * @property {(bar: number) => string} nameBar
 * @property {boolean} [isBytes]
 * @property {number} [height]
 * @property {boolean} [hidesTitle]
 * @property {boolean} [hidesLegend]
 * @property {Brush} [brush]
 */

/**
 * @param {BarOptions} options
 * @param {Child[]} below
 */
export function stackedBars({ nameBar, isBytes, height = 130, ...options }, ...below) {
  const barCount = options.series[0]?.values.length ?? 0;
  const series = options.series.filter(({ values }) => values.some(Boolean));
  const totals = d3.range(barCount).map((bar) => d3.sum(series, ({ values }) => values[bar]));
  const ticks = Math.max(2, Math.floor(height / PIXELS_FOR_A_TICK));
  // Going on to a round value could leave half of a short chart empty.
  const isExact = ticks === 2;
  const y = (isBytes ? bytesAxis : countAxis)(d3.max(totals) ?? 0, { ticks, isExact });

  const width = (barCount <= MOST_BARS_WITH_GAPS ? 0.96 : 1) / barCount;
  const marks = new Marks();
  const tops = totals.map(() => 1);
  for (const { colour, values } of series) {
    for (const [bar, value] of values.entries()) {
      if (!value) continue;
      tops[bar] -= value / y.end;
      marks.box(colour, {
        x: bar / barCount,
        y: tops[bar],
        width,
        height: value / y.end,
      });
    }
  }

  /** @param {{ x: number }} point */
  function tip({ x }) {
    const bar = partAt(x, barCount);
    const format = isBytes ? bytes : count;
    const lines = series.map(({ text, values }) => `${text}: ${format(values[bar])}`);
    return [nameBar(bar), ...lines].join("\n");
  }
  const hasLegend = options.series.length > 1 && !options.hidesLegend;
  return plot({ ...options, marks, y, height, tip }, hasLegend && legend(series), below);
}

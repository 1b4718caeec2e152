// The page of `memprof compare`.

/** @import { ComparisonData, PlacementData } from "page/types.js" */
import { secondsAxis } from "page/charts/axes.js";
import { Marks } from "page/charts/marks.js";
import { partAt, plot } from "page/charts/plot.js";
import { embeddedData, html, refill } from "page/ui/dom.js";
import { UNKNOWN, counted, percent } from "page/ui/format.js";
import { showShell } from "page/ui/shell.js";
import { numberColumn, table } from "page/ui/table.js";
import { card, definitions, legend, note } from "page/ui/widgets.js";

const ROW_PIXELS = 44;
const OUTCOMES = {
  faster: { colour: "var(--local)", text: "faster" },
  slower: { colour: "var(--remote)", text: "slower" },
  alike: { colour: "var(--unknown)", text: "the default, or not told apart from it" },
};

/** @type {ComparisonData} */
const data = embeddedData();

/** @param {number | null} time */
function seconds(time) {
  return time === null ? UNKNOWN : `${time.toFixed(3)} s`;
}

/** @param {PlacementData} placement */
function outcome({ significant_ratio: ratio }) {
  if (ratio === null) return OUTCOMES.alike;
  return ratio < 1 ? OUTCOMES.faster : OUTCOMES.slower;
}

/** @param {PlacementData[]} timed */
function timeChart(timed) {
  const x = secondsAxis(d3.max(timed.flatMap((placement) => placement.seconds)) ?? 0);
  const marks = new Marks();
  const height = 1 / timed.length;
  for (const [row, placement] of timed.entries()) {
    const top = row * height;
    const width = (placement.median ?? 0) / x.end;
    marks.box(outcome(placement).colour, {
      x: 0,
      y: top + 0.1 * height,
      width,
      height: 0.5 * height,
    });
  }
  // These come second, so that no bar is drawn over them.
  for (const [row, { interval, seconds: times }] of timed.entries()) {
    if (interval)
      marks.line(
        "var(--text)",
        interval.map((time) => [time / x.end, (row + 0.35) * height]),
      );
    for (const time of times) marks.dot("var(--faint)", time / x.end, (row + 0.76) * height, 5);
  }

  /** @param {{ y: number }} point */
  function tip({ y }) {
    const { name, median, seconds: times, verdict } = timed[partAt(y, timed.length)];
    return `${name}\nMedian of ${counted(times.length, "run")}: ${seconds(median)}\n${verdict}`.trim();
  }
  const rows = timed.map(({ name }, row) => ({
    start: row * height,
    end: (row + 0.7) * height,
    label: name,
  }));
  const title = "The median time, its 95% interval, and a dot for each run";
  return plot(
    { title, marks, x, rows, tip, height: timed.length * ROW_PIXELS },
    legend(Object.values(OUTCOMES)),
  );
}

function timeTable() {
  return table({
    id: "times",
    rows: data.placements,
    shown: data.placements.length,
    columns: [
      { heading: "Placement", style: "name", cell: ({ name }) => name },
      numberColumn("Median", ({ median }) => median, seconds),
      {
        heading: "95% interval",
        cell: ({ interval }) => interval?.map(seconds).join(" to ") ?? UNKNOWN,
      },
      numberColumn("Remote", ({ shares }) => shares?.remote, percent),
      numberColumn("Tiered", ({ shares }) => shares?.tiered, percent),
      {
        heading: "Against the default",
        style: "name",
        cell: ({ problem, verdict }) => (problem ? "not timed; see below" : verdict),
      },
    ],
  });
}

/** @param {PlacementData} placement */
function about({ name, description, problem, notes }) {
  return [name, [description, problem && note(problem), notes.map((text) => note(text))]];
}

const timed = data.placements.filter((placement) => placement.seconds.length > 0);
refill(
  showShell(data.title, data.headline, null),
  html("h2", { class: "verdict-title" }, data.conclusion),
  card(null, timed.length > 0 && timeChart(timed), timeTable()),
  card("Placements", definitions(Object.fromEntries(data.placements.map(about)))),
  card("How this was measured", html("p", {}, data.method)),
);

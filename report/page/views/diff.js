// What has changed since another recording.

/** @import { Box } from "page/charts/flame.js" */
/** @import { Selection } from "page/model/selection.js" */
/** @import { DiffData, DiffRow, DiffRun, DiffState } from "page/types.js" */
/** @import { Column } from "page/ui/table.js" */
import { boxesOf, flameGraph } from "page/charts/flame.js";
import { data, findings, objectsById } from "page/model/data.js";
import { followBox } from "page/parts/flames.js";
import { findingLink, objectLink } from "page/parts/links.js";
import { html, refill } from "page/ui/dom.js";
import { UNKNOWN, bytes, count, counted, percent } from "page/ui/format.js";
import { table } from "page/ui/table.js";
import {
  card,
  columns,
  legend,
  note,
  predictedTag,
  switcher,
  tag,
  tile,
  warnings,
} from "page/ui/widgets.js";

const GREW = 25;
const SHRANK = 203;

/**
 * @param {number} hue
 * @param {number} strength From 0 to 1.
 */
const shade = (hue, strength) => `hsl(${hue} 85% ${94 - 30 * strength}%)`;

/**
 * @param {Selection} selection
 * @param {DiffData} diff
 */
export function diffView(selection, diff) {
  const hasNodes = Boolean(diff.before.non_local || diff.after.non_local);
  const measure = diff.is_predicted ? "Not local (predicted)" : "Not local";
  /**
   * @param {string} side
   * @param {DiffRun} run
   */
  const runCard = (side, run) =>
    card(
      [`${side}: `, html("code", {}, run.name)],
      note(run.headline),
      html("p", {}, `It took ${run.times}.`),
      hasNodes && tile(measure, percent(run.non_local)),
    );
  return [
    html("h2", { class: "verdict-title" }, diff.conclusion),
    warnings("Warnings", [...diff.warnings, ...data.run.warnings.map((text) => `after: ${text}`)]),
    columns(runCard("Before", diff.before), runCard("After", diff.after)),
    card(
      null,
      html("p", {}, diff.headline),
      diff.findings.length > 0 && findingTable(diff),
      note("The other views are of the later run."),
    ),
    card("Objects, the greatest change first", objectChanges(diff, measure)),
    flameCard(selection, diff),
  ];
}

/** @param {DiffData} diff */
function findingTable(diff) {
  // The later run's findings are last, in their own order.
  const goneCount = diff.findings.length - data.finding_count;
  const rows = diff.findings.map((row, position) => ({
    ...row,
    finding: findings[position - goneCount],
  }));
  return table({
    id: "diff-findings",
    rows,
    columns: [
      {
        heading: "Finding",
        style: "name",
        cell: ({ finding, title }) => (finding ? findingLink(finding, title) : title),
      },
      {
        heading: "Pattern",
        style: "text",
        cell: ({ pattern, is_predicted: isPredicted }) => [
          pattern,
          " ",
          isPredicted && predictedTag(),
        ],
      },
      { heading: "Now", style: "text", cell: ({ fate }) => tag(fate) },
    ],
  });
}

/**
 * @param {string} heading
 * @param {(state: DiffState) => number | null} figure
 * @param {(value: number | null) => string} format
 * @param {(row: DiffRow) => boolean} isNotable
 * @returns {Column<DiffRow>}
 */
function changeColumn(heading, figure, format, isNotable = () => false) {
  /** @param {DiffState | null} state */
  const of = (state) => state && figure(state);
  return {
    heading,
    style: "words",
    value: ({ before, after }) => Math.abs((of(after) ?? 0) - (of(before) ?? 0)),
    cell: (row) =>
      html(
        isNotable(row) ? "strong" : "span",
        {},
        fromTo(row.before && format(of(row.before)), row.after && format(of(row.after))),
      ),
  };
}

/**
 * A null stands for a run that did not have the object.
 * @param {string | null} before
 * @param {string | null} after
 */
function fromTo(before, after) {
  if (before === null || after === null) return before ?? after;
  return before === after ? after : `${before} → ${after}`;
}

/**
 * @param {DiffData} diff
 * @param {string} measure
 */
function objectChanges({ rows, row_count: rowCount }, measure) {
  /** @param {DiffRow} row */
  const objectOf = ({ id }) => objectsById.get(id ?? "");
  /** @param {DiffRow} row */
  const nameOf = (row) => objectOf(row)?.name ?? row.name;
  /** @param {DiffRow} row */
  const patterns = ({ before, after }) =>
    fromTo(before && (before.pattern ?? UNKNOWN), after && (after.pattern ?? UNKNOWN));
  /** @param {DiffRow} row */
  function nameCell(row) {
    const object = objectOf(row);
    return [
      object ? objectLink(object) : row.name,
      " ",
      !row.before && tag("seen only after"),
      !row.after && tag("seen only before"),
    ];
  }
  return [
    table({
      id: "diff-table",
      rows,
      search: {
        label: "Search objects",
        covers: `the names and patterns of ${counted(rows.length, "object")}`,
        matcher: (wanted) => (row) =>
          `${nameOf(row)} ${patterns(row)}`.toLowerCase().includes(wanted),
      },
      columns: [
        { heading: "Object", style: "name", value: nameOf, cell: nameCell },
        changeColumn(
          measure,
          (state) => state.non_local,
          percent,
          (row) => row.is_significant,
        ),
        changeColumn("Samples", (state) => state.samples, count),
        changeColumn(
          "Allocated",
          (state) => state.bytes,
          bytes,
          (row) => row.has_other_bytes,
        ),
        changeColumn("Faults", (state) => state.faults, count),
        { heading: "Pattern", style: "words", value: patterns, cell: patterns },
      ],
    }),
    note(
      "A bold share moved by more than sampling explains, and bold bytes by more than a tenth. ",
      rowCount > rows.length &&
        `memreport --json has the ${count(rowCount - rows.length)} that changed least.`,
    ),
  ];
}

/**
 * Each graph has one run's own weights. Only its colours compare the two.
 * @param {Selection} selection
 * @param {DiffData} diff
 */
function flameCard(selection, diff) {
  const sides = [
    { text: "Before", run: diff.before, other: "after" },
    { text: "After", run: diff.after, other: "before" },
  ].filter(({ run }) => run.boxes.totals[0] > 0);
  if (sides.length === 0) return null;
  // What has gone shows only in the earlier graph, so the heavier of the two comes first.
  if (diff.after.boxes.totals[0] >= diff.before.boxes.totals[0] * diff.scale) sides.reverse();

  // Only the later run has lines and objects, so an earlier box leads where its namesake does.
  const laterBoxes = new Map(boxesOf(diff.after.boxes).map((box) => [box.name, box]));
  const holder = html("div");
  const format = diff.flame_unit === "bytes" ? bytes : count;
  const buttons = switcher(sides, ({ run, other }) => {
    /** @param {Box} box */
    function colour({ total, position }) {
      const weights = [total, run.other_totals[position]];
      const [before, after] = run === diff.before ? weights : weights.reverse();
      const scaled = before * diff.scale;
      return shade(
        after > scaled ? GREW : SHRANK,
        Math.abs(after - scaled) / Math.max(after, scaled),
      );
    }
    const graph = flameGraph({
      id: "diff-graph",
      boxes: boxesOf(run.boxes),
      unit: diff.flame_unit,
      widestLeftOut: run.boxes.widest_left_out,
      colour,
      remark: ({ position }) => `; ${other}: ${format(run.other_totals[position])}`,
      onChoose: (box) =>
        followBox(selection, run === diff.after ? box : (laterBoxes.get(box.name) ?? box)),
    });
    refill(holder, graph);
  });
  const key = legend([
    { colour: shade(GREW, 1), text: "grew" },
    { colour: shade(SHRANK, 1), text: "shrank" },
    { colour: "var(--match)", text: "matches the search" },
  ]);
  return card(
    diff.flame_title,
    html("div", { class: "controls" }, buttons, key),
    holder,
    diff.scale !== 1 &&
      note("The colours compare shares of each run's samples, so the runs may differ in length."),
  );
}

// Tables that divide some samples by object, by thread or by line.

/** @import { Selection } from "page/model/selection.js" */
/** @import { Child } from "page/ui/dom.js" */
import { frameLabel, lineOf, textOf } from "page/model/code.js";
import { data, objects } from "page/model/data.js";
import { approximate, groupsOf, placesOf, samples, weightOf } from "page/model/selection.js";
import { objectLink, quotedLine, threadLabel, threadLink } from "page/parts/links.js";
import { placeColumns } from "page/parts/places.js";
import { count } from "page/ui/format.js";
import { numberColumn, table } from "page/ui/table.js";
import { note } from "page/ui/widgets.js";

const ROWS = 8;
/** A longer table has a box to search in. */
const FEWEST_TO_SEARCH = 30;
/** The hardware may have been asked only for loads, and a column of zeros would then mislead. */
const HAS_WRITES = samples.writes.includes(1);

/**
 * @typedef {object} Division
 * @property {string} noun
 * @property {(id: number) => number | null} keyOf
 * @property {(key: number) => Child} cell
 * @property {(key: number) => string} text
 * @property {string} others Says what the samples that have no key are.
 */

/** @type {Division} */
export const BY_OBJECT = {
  noun: "Object",
  keyOf: (id) => samples.objects[id],
  cell: (key) => objectLink(objects[key]),
  text: (key) => objects[key].name,
  others: "are on lesser objects",
};

/** @type {Division} */
export const BY_THREAD = {
  noun: "Thread",
  keyOf: (id) => samples.threads[id],
  cell: (key) => threadLink(key),
  text: threadLabel,
  others: `are of threads beyond the busiest ${count(data.threads.length)}`,
};

/** @type {Division} */
export const BY_LINE = {
  noun: "Line",
  keyOf: (id) => lineOf(samples.stacks[id]),
  cell: quotedLine,
  text: (key) => `${frameLabel(key)} ${textOf(key) ?? ""}`,
  others: "have no call stack",
};

/**
 * @param {Selection} selection
 * @param {number[]} ids
 * @param {Division} division
 */
export function breakdown(selection, ids, { noun, keyOf, cell, text, others }, shown = ROWS) {
  if (ids.length === 0) return note(`There is no sample in ${selection.text}.`);
  const rows = groupsOf(ids, keyOf).map((group) => ({
    ...group,
    places: placesOf(selection, group.ids),
    writes: weightOf(group.ids.filter((id) => samples.writes[id])),
  }));
  const leftOut = weightOf(ids) - d3.sum(rows, ({ weight }) => weight);
  const name = noun.toLowerCase();
  const search = {
    label: `Search ${name}s`,
    covers: `the text of all ${count(rows.length)} rows`,
    matcher: (/** @type {string} */ wanted) => (/** @type {{ key: number }} */ row) =>
      text(row.key).toLowerCase().includes(wanted),
  };
  return table({
    id: `by-${name}`,
    rows,
    shown,
    search: rows.length >= FEWEST_TO_SEARCH ? search : undefined,
    columns: [
      { heading: noun, style: "name", value: ({ key }) => text(key), cell: ({ key }) => cell(key) },
      ...placeColumns(selection, rows),
      HAS_WRITES &&
        numberColumn(
          data.run.has_hardware_samples ? "Stores" : "Writes",
          ({ writes }) => writes,
          approximate,
        ),
    ],
    summary: () => leftOut > 0 && `${approximate(leftOut)} more samples ${others}.`,
  });
}

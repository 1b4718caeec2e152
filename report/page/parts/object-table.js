// The table of objects, and the search that it shares with the table of the heap.

/** @import { PageObject } from "page/model/data.js" */
/** @import { Selection } from "page/model/selection.js" */
/** @import { Column, Search } from "page/ui/table.js" */
import { currentAddress } from "page/model/address.js";
import { stacksHaving, textOf } from "page/model/code.js";
import { data } from "page/model/data.js";
import { noPlaces, notLocalShare } from "page/model/places.js";
import { ALL_SAMPLES, placesOf, samples } from "page/model/selection.js";
import { findingLink, objectLink } from "page/parts/links.js";
import { placeColumns } from "page/parts/places.js";
import { html } from "page/ui/dom.js";
import { bytes, capitalised, count, duration, percent, shortCount } from "page/ui/format.js";
import { numberColumn, table } from "page/ui/table.js";
import { tag } from "page/ui/widgets.js";

/** @typedef {{ object: PageObject, places: number[] | null }} Row */

/**
 * @param {string} scope Says which objects the table has.
 * @returns {Search<{ object: PageObject }>}
 */
export function objectSearch(scope) {
  return {
    label: "Search objects",
    covers: `the names, types, fields, patterns, findings, lines, allocating stacks and accessing stacks of ${scope}`,
    text: currentAddress().parameters.get("search"),
    matcher(wanted) {
      const hasIt = stacksHaving(wanted);
      const accessing = ALL_SAMPLES.filter((id) => hasIt[samples.stacks[id]]);
      const accessed = new Set(accessing.map((id) => samples.objects[id]));
      return ({ object }) =>
        hasIt[object.stack] || accessed.has(object.position) || wordsOf(object).includes(wanted);
    },
  };
}

/** @param {PageObject} object */
function wordsOf({ name, id, kind, contents, label, findings, usage, site }) {
  const fields = usage?.fields?.shown.map((field) => field.name) ?? [];
  const patterns = findings.map(({ pattern }) => pattern);
  const line = site === null ? null : textOf(site);
  return [name, id, line, kind, contents, label?.name, ...patterns, ...fields]
    .join("\n")
    .toLowerCase();
}

/** @type {Column<{ object: PageObject }>} */
export const NAME_COLUMN = {
  heading: "Object",
  style: "name",
  value: ({ object }) => object.name,
  cell: ({ object }) => [objectLink(object), object.kind !== "heap" && [" ", tag(object.kind)]],
};

/**
 * Returns an object's exact counts, on the selection's nodes.
 * @param {Selection} selection
 * @param {PageObject} object
 */
export function wholePlaces({ isPredicted }, { usage, isLesser }) {
  if (!usage) return isLesser ? null : noPlaces();
  return (isPredicted && usage.predicted_places) || usage.places;
}

/** @param {Row} row */
function patternCell({ object: { label, findings } }) {
  if (!label) return null;
  const finding = findings.find(({ pattern }) => pattern === label.name) ?? findings[0];
  const name = finding ? findingLink(finding, label.name) : label.name;
  const remark = label.is_predicted && html("span", { class: "faint" }, " (predicted)");
  return html("span", { "data-tip": capitalised(label.meaning) }, name, remark);
}

/**
 * With a part of the run selected, the objects that have most samples in it come first.
 * @param {Selection} selection
 * @param {PageObject[]} objects
 * @returns {Row[]}
 */
function rowsOf(selection, objects) {
  if (selection.isWhole)
    return objects.map((object) => ({ object, places: wholePlaces(selection, object) }));
  const byObject = d3.group(selection.ids, (id) => samples.objects[id]);
  const rows = objects.map((object) => ({
    object,
    places: object.isLesser ? null : placesOf(selection, byObject.get(object.position) ?? []),
  }));
  return d3.sort(rows, ({ places }) => -d3.sum(places ?? []));
}

/**
 * The columns about samples that are known only for the whole run, and as measured.
 * @param {Selection} selection
 * @param {PageObject[]} objects
 * @returns {(Column<Row> | false)[]}
 */
function measuredColumns(selection, objects) {
  if (!selection.isWhole) return [];
  /** @param {number | null} ns */
  const stalled = (ns) => (ns === null ? count(null) : duration(ns / 1e9));
  const cost = data.run.has_hardware_samples
    ? numberColumn(
        "Cycles lost",
        (/** @type {Row} */ row) => row.object.usage?.cost,
        shortCount,
        "The latency of the accesses that were not local",
      )
    : numberColumn(
        "Stalled",
        (/** @type {Row} */ row) => row.object.usage?.cost,
        stalled,
        "The time that threads waited for this memory where it was not local",
      );
  return [
    selection.isPredicted &&
      data.measured.now.non_local > 0 &&
      numberColumn(
        "Not local (measured)",
        ({ object }) => object.usage && notLocalShare(object.usage.places),
        percent,
      ),
    objects.some(({ usage }) => usage?.cost) && cost,
    objects.some(({ usage }) => usage?.hardware?.latency) &&
      numberColumn("Median cycles", ({ object }) => object.usage?.hardware?.latency?.[0]),
    objects.some(({ usage }) => usage?.stores) &&
      numberColumn(
        "Stores",
        ({ object }) =>
          object.usage && d3.sum(object.usage.stores?.levels ?? [], (level) => level.samples),
        shortCount,
      ),
  ];
}

/**
 * @param {Selection} selection
 * @param {PageObject[]} objects
 * @param {{ shown: number, searches?: string }} options
 */
export function objectTable(selection, objects, { shown, searches }) {
  const rows = rowsOf(selection, objects);
  return table({
    id: "object-table",
    rows,
    shown,
    search: searches ? objectSearch(searches) : undefined,
    columns: [
      NAME_COLUMN,
      {
        heading: "Pattern",
        style: "words",
        value: ({ object }) => object.label?.name ?? null,
        cell: patternCell,
      },
      ...placeColumns(selection, rows, { isExact: selection.isWhole }),
      ...measuredColumns(selection, objects),
      numberColumn(
        "Peak bytes",
        ({ object }) => object.blocks?.live_bytes,
        bytes,
        "The most bytes that were alive at once",
      ),
      objects.some(({ resident }) => resident) &&
        numberColumn(
          "Resident",
          ({ object }) => object.resident?.bytes,
          bytes,
          "The most bytes that had pages",
        ),
      objects.some(({ resident }) => resident?.working_set_bytes) &&
        numberColumn(
          "Working set",
          ({ object }) => object.resident?.working_set_bytes,
          bytes,
          "The resident bytes that were in use",
        ),
      objects.some(({ faults }) => faults?.minor) &&
        numberColumn(
          "Faults",
          ({ object: { faults } }) => faults && faults.minor + faults.major,
          shortCount,
        ),
    ],
  });
}

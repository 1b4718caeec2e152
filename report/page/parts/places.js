// Shows samples by where their memory was.

/** @import { Places } from "page/model/places.js" */
/** @import { Selection } from "page/model/selection.js" */
/** @import { Column } from "page/ui/table.js" */
import { data } from "page/model/data.js";
import { PLACES, notLocalShare } from "page/model/places.js";
import { approximate, marked } from "page/model/selection.js";
import { seriesColour } from "page/ui/colours.js";
import { html } from "page/ui/dom.js";
import { capitalised, count, percent } from "page/ui/format.js";
import { numberColumn } from "page/ui/table.js";
import { legend } from "page/ui/widgets.js";

/** @param {Places} places */
export function placesText(places) {
  const all = d3.sum(places);
  const shares = PLACES.map(({ name }, place) => `${percent(places[place] / all)} ${name}`);
  return shares.filter((_, place) => places[place] > 0).join(", ");
}

/**
 * @param {Places} places
 * @param {number} longest The count that fills the bar.
 */
export function placeBar(places, longest) {
  const parts = PLACES.map(({ colour }, place) => {
    const style = `width:${(100 * places[place]) / longest}%;background:${colour}`;
    return places[place] > 0 && html("i", { style });
  });
  const text = placesText(places);
  return html("div", { class: "bar", role: "img", "aria-label": text, "data-tip": text }, parts);
}

/** @param {Places} places Only those that have samples are listed. */
export function placeLegend(places) {
  const entries = PLACES.filter((_, place) => places[place] > 0);
  return legend(
    entries.map(({ name, colour, meaning }) => ({
      colour,
      text: html("span", { "data-tip": capitalised(meaning) }, name),
    })),
  );
}

/**
 * Returns the columns for a row's samples: their count, a bar, and the share that is not local.
 * @template {{ places: Places | null }} Row
 * @param {Selection} selection
 * @param {Row[]} rows
 * @param {{ isExact?: boolean }} options
 * @returns {Column<Row>[]}
 */
export function placeColumns(selection, rows, { isExact = false } = {}) {
  /** @param {Row} row */
  const total = ({ places }) => places && d3.sum(places);
  const longest = d3.max(rows, total) ?? 1;
  return [
    numberColumn(capitalised(data.run.accesses), total, isExact ? count : approximate),
    {
      heading: marked(selection, "Where"),
      style: "text",
      cell: ({ places }) => places && placeBar(places, longest),
    },
    numberColumn(
      marked(selection, "Not local"),
      ({ places }) => places && notLocalShare(places),
      percent,
      "The share of those that went to memory on a known node, and not to the thread's own",
    ),
  ];
}

/**
 * @param {Selection} selection
 * @param {number | null} node
 */
export function nodeColour({ machine }, node) {
  return seriesColour(machine.nodes.findIndex(({ id }) => id === node));
}

/** @param {number | null} node */
export function nodeName(node) {
  return node === null ? "unknown node" : `node ${node}`;
}

/**
 * @param {Selection} selection
 * @param {Iterable<number | null>} nodes
 */
export function nodeLegend(selection, nodes) {
  const distinct = d3.sort(new Set(nodes), (node) => node ?? Infinity);
  return legend(
    distinct.map((node) => ({ colour: nodeColour(selection, node), text: nodeName(node) })),
  );
}

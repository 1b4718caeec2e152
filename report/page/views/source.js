// The lines that have samples, and one line in its file.

/** @import { Selection } from "page/model/selection.js" */
import { frameLabel, frames } from "page/model/code.js";
import { data } from "page/model/data.js";
import { lineFacts, lineKey } from "page/model/lines.js";
import { BY_LINE, BY_OBJECT, BY_THREAD, breakdown } from "page/parts/breakdowns.js";
import { objectTable } from "page/parts/object-table.js";
import { listing } from "page/parts/source.js";
import { timeline } from "page/parts/timeline.js";
import { html } from "page/ui/dom.js";
import { card, note } from "page/ui/widgets.js";
import { missingView } from "page/views/missing.js";

const HOW_SAMPLES_COUNT =
  "A sample counts for the innermost line of the program's own code. Only samples that fell on an object are here.";

/** @param {Selection} selection */
export function sourceView(selection) {
  return [
    html("h2", {}, "Lines of source"),
    timeline(selection),
    card(null, breakdown(selection, selection.ids, BY_LINE, 25), note(HOW_SAMPLES_COUNT)),
  ];
}

/**
 * @param {Selection} selection
 * @param {string} key
 */
export function lineView(selection, key) {
  const frame = Number(key);
  if (!frames[frame]) return missingView("line", key, "source");
  const { file } = frames[frame];
  const { ids = [], allocates = [] } = lineFacts(selection).get(lineKey(frame)) ?? {};
  const source = html("div", { class: "whole-file" }, listing(selection, frame));
  // The rows have their places only once the caller has put them on the page.
  queueMicrotask(() => centreOnTarget(source));
  return [
    html("h2", {}, frameLabel(frame)),
    timeline(selection),
    card(file !== null && html("code", {}, data.files[file].path), source, note(HOW_SAMPLES_COUNT)),
    allocates.length > 0 &&
      card("This line allocates", objectTable(selection, allocates, { shown: 8 })),
    ids.length > 0 && [
      card("This line uses", breakdown(selection, ids, BY_OBJECT)),
      card("This line is run by", breakdown(selection, ids, BY_THREAD)),
    ],
  ];
}

/** @param {HTMLElement} source */
function centreOnTarget(source) {
  const target = source.querySelector(".target");
  if (target instanceof HTMLElement) source.scrollTop = target.offsetTop - source.clientHeight / 3;
}

// The list of all objects.

/** @import { Selection } from "page/model/selection.js" */
import { data, objects } from "page/model/data.js";
import { objectTable } from "page/parts/object-table.js";
import { timeline } from "page/parts/timeline.js";
import { html } from "page/ui/dom.js";
import { count, counted } from "page/ui/format.js";
import { card, note } from "page/ui/widgets.js";

/** @param {Selection} selection */
export function objectsView(selection) {
  const leftOut = data.object_count - objects.length;
  const lesser = objects.length - data.objects.length;
  const order = selection.isWhole
    ? "Those whose distance from their users costs most come first. "
    : `Those with most samples in ${selection.text} come first. Patterns, sizes and faults are of the whole run. `;
  const scope =
    leftOut > 0
      ? `${count(objects.length)} of the ${count(data.object_count)} objects`
      : `all ${counted(objects.length, "object")}`;
  return [
    html("h2", {}, "Objects"),
    timeline(selection),
    card(
      null,
      objectTable(selection, objects, { shown: 25, searches: scope }),
      note(
        "An object is a variable, a mapping, or all the blocks that one call stack allocates. ",
        order,
        lesser > 0 &&
          `Of ${count(lesser)} lesser ones, this page has only the stacks and the bytes. `,
        leftOut > 0 &&
          `${count(leftOut)} lesser objects are not on this page; memreport --csv lists them all.`,
      ),
    ),
  ];
}

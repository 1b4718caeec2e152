// The flame graphs. Those of samples follow the selection, and the others are of the whole run.

/** @import { Box } from "page/charts/flame.js" */
/** @import { Selection } from "page/model/selection.js" */
import { boxesOf, flameGraph } from "page/charts/flame.js";
import { changeParameters, currentAddress } from "page/model/address.js";
import { data, objects } from "page/model/data.js";
import { isNotLocal } from "page/model/places.js";
import { marked, samples } from "page/model/selection.js";
import { boxesOfSamples, followBox } from "page/parts/flames.js";
import { timeline } from "page/parts/timeline.js";
import { html } from "page/ui/dom.js";
import { card, choice, note } from "page/ui/widgets.js";

/**
 * @typedef {object} Graph
 * @property {string} value Its name in the address.
 * @property {string} text
 * @property {string} unit
 * @property {number} widestLeftOut
 * @property {() => Box[]} boxes
 */

/** @param {number} id */
const accessingStack = (id) => samples.stacks[id];
/** @param {number} id */
const allocatingStack = (id) => objects[samples.objects[id] ?? -1]?.stack ?? 0;

const OF_SAMPLES = [
  {
    value: "remote",
    text: "Remote and tiered accesses by allocation stack",
    stackOf: allocatingStack,
    isFarOnly: true,
  },
  {
    value: "remote-by-access",
    text: "Remote and tiered accesses by accessing stack",
    stackOf: accessingStack,
    isFarOnly: true,
  },
  {
    value: "accesses",
    text: "All accesses by allocation stack",
    stackOf: allocatingStack,
    isFarOnly: false,
  },
  {
    value: "accesses-by-access",
    text: "All accesses by accessing stack",
    stackOf: accessingStack,
    isFarOnly: false,
  },
];

/**
 * A graph that came with the page is exact, and is taken wherever it answers the selection.
 * @param {Selection} selection
 */
function graphsFor(selection) {
  /** @type {Graph[]} */
  const given = data.flames.map(({ name, title, unit, boxes }) => ({
    value: name,
    text: title,
    unit,
    widestLeftOut: boxes.widest_left_out,
    boxes: () => boxesOf(boxes),
  }));

  const graphs = [];
  for (const { value, text, stackOf, isFarOnly } of OF_SAMPLES) {
    const isPredicted = isFarOnly && selection.isPredicted;
    const exact = selection.isWhole && !isPredicted && given.find((graph) => graph.value === value);
    const ids = selection.ids.filter((id) => !isFarOnly || isNotLocal(selection.routes.places[id]));
    const title = isPredicted ? marked(selection, text) : text;
    const estimated = samples.is_estimated ? " (estimated)" : "";
    if (exact) {
      graphs.push(exact);
    } else if (ids.length > 0) {
      const boxes = () => boxesOfSamples(ids, stackOf);
      graphs.push({ value, text: title + estimated, unit: "samples", widestLeftOut: 0, boxes });
    }
  }
  return [...graphs, ...given.filter(({ unit }) => unit !== "samples")];
}

/** @param {Selection} selection */
export function flamesView(selection) {
  const heading = html("h2", {}, "Flame graphs");
  const graphs = graphsFor(selection);
  if (graphs.length === 0)
    return [heading, timeline(selection), card(null, "There are no stacks to draw.")];

  const wanted = currentAddress().parameters.get("show");
  const { value, unit, widestLeftOut, boxes } =
    graphs.find((graph) => graph.value === wanted) ?? graphs[0];
  return [
    heading,
    timeline(selection),
    card(
      null,
      choice("Show", graphs, value, (show) => changeParameters({ show })),
      unit !== "samples" &&
        !selection.isWhole &&
        note("This graph is of the whole run, whatever is selected."),
      flameGraph({
        id: "flame-graph",
        boxes: boxes(),
        unit,
        widestLeftOut,
        onChoose: (box) => followBox(selection, box),
      }),
    ),
  ];
}

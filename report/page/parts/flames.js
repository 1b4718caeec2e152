// Flame graphs of the page's own samples, and where a box of any graph leads.

/** @import { Box } from "page/charts/flame.js" */
/** @import { Selection } from "page/model/selection.js" */
import { addBox } from "page/charts/flame.js";
import { addressOf, goTo } from "page/model/address.js";
import { frames, framesOf } from "page/model/code.js";
import { objects } from "page/model/data.js";
import { groupsOf, samples } from "page/model/selection.js";
import { link } from "page/parts/links.js";
import { excerpt } from "page/parts/source.js";
import { html } from "page/ui/dom.js";

/**
 * Merges some samples' stacks, each with its object on top.
 * @param {number[]} ids
 * @param {(id: number) => number} stackOf
 */
export function boxesOfSamples(ids, stackOf) {
  /** @type {Box[]} */
  const boxes = [];
  const root = addBox(boxes, null, "all");
  /** @type {Map<string, Box>} */
  const byPath = new Map();

  /**
   * The heaviest stacks come first, so a box leads to what it was made for.
   * @param {Box} parent
   * @param {string} name
   * @param {number} weight
   * @param {Partial<Box>} subject
   */
  function add(parent, name, weight, subject) {
    const path = `${parent.position};${name}`;
    const box = byPath.get(path) ?? Object.assign(addBox(boxes, parent, name), subject);
    byPath.set(path, box);
    box.total += weight;
    return box;
  }

  for (const { key: stack, ids: own, weight } of groupsOf(ids, stackOf)) {
    root.total += weight;
    let box = root;
    for (const line of framesOf(stack).reverse()) {
      box = add(box, frames[line].function, weight, { line });
    }
    for (const part of groupsOf(own, (id) => samples.objects[id])) {
      add(box, `[${objects[part.key].name}]`, part.weight, { object: part.key });
    }
  }
  return boxes;
}

/**
 * Opens a box's object, or else returns its line of source.
 * @param {Selection} selection
 * @param {Box} box
 */
export function followBox(selection, { object, line }) {
  if (object !== null) {
    goTo(addressOf(`object-${objects[object].id}`));
    return null;
  }
  if (line === null) return null;
  const name = frames[line].function;
  return [
    excerpt(selection, line, "The heaviest line of this box is"),
    html("p", {}, link("objects", `The objects that ${name} allocates or uses`, { search: name })),
  ];
}

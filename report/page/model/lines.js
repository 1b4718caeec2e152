// What happens on each line of source: its samples, and what it allocates or touches first.

/** @import { Finding, PageObject } from "page/model/data.js" */
/** @import { Selection } from "page/model/selection.js" */
import { frames, framesOf, lineOf } from "page/model/code.js";
import { findings, objects } from "page/model/data.js";
import { groupsOf, samples } from "page/model/selection.js";

/**
 * @typedef {object} LineFacts
 * @property {number} frame One of the frames that are on the line.
 * @property {number[]} ids The samples that were taken on it.
 * @property {number} inCalls The weight of those that were taken in what it calls.
 * @property {PageObject[]} allocates
 * @property {PageObject[]} touchesFirst
 * @property {Finding[]} findings Those for which it is the line to look at first.
 */

/**
 * Several functions can be on one line, as when one is inlined. They then have one key.
 * @param {number} frame
 */
export function lineKey(frame) {
  const { file, line } = frames[frame];
  return file === null ? `frame ${frame}` : keyInFile(file, line);
}

/**
 * @param {number} file
 * @param {number | null} line
 */
export function keyInFile(file, line) {
  return `${file}:${line}`;
}

/** @type {WeakMap<Selection, Map<string, LineFacts>>} */
const known = new WeakMap();

/**
 * Returns the facts of each line that has any, by its key.
 * @param {Selection} selection
 */
export function lineFacts(selection) {
  const lines = known.get(selection) ?? gather(selection);
  known.set(selection, lines);
  return lines;
}

/** @param {Selection} selection */
function gather(selection) {
  /** @type {Map<string, LineFacts>} */
  const lines = new Map();
  const keys = frames.map((_, frame) => lineKey(frame));

  /** @param {number} frame */
  function factsOf(frame) {
    let facts = lines.get(keys[frame]);
    if (!facts) {
      facts = { frame, ids: [], inCalls: 0, allocates: [], touchesFirst: [], findings: [] };
      lines.set(keys[frame], facts);
    }
    return facts;
  }

  for (const { key: stack, ids, weight } of groupsOf(selection.ids, (id) => samples.stacks[id])) {
    const line = lineOf(stack);
    if (line === null) continue;
    const own = factsOf(line);
    for (const id of ids) own.ids.push(id);
    // A recursive call counts only once.
    const onStack = framesOf(stack);
    for (const caller of new Set(onStack.slice(onStack.indexOf(line)).map(factsOf))) {
      if (caller !== own) caller.inCalls += weight;
    }
  }
  for (const object of objects) {
    if (object.site !== null) factsOf(object.site).allocates.push(object);
    for (const frame of object.first_touched_at) factsOf(frame).touchesFirst.push(object);
  }
  for (const finding of findings) {
    if (finding.key_line) factsOf(finding.key_line.frame).findings.push(finding);
  }
  return lines;
}

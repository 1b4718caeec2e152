// Frames and call stacks, which the data refers to by number.

import { data } from "page/model/data.js";

const { callers, stack_frames: stackFrames } = data.code;
export const frames = data.code.frames;

/** @param {number} frame */
export function frameLabel(frame) {
  return `${frames[frame].function} ${frames[frame].place}`.trim();
}

/**
 * Returns a stack's frames, innermost first.
 * @param {number} stack
 */
export function framesOf(stack) {
  const list = [];
  for (let at = stack; at !== 0; at = callers[at]) list.push(stackFrames[at]);
  return list;
}

/**
 * The innermost frame of each stack that is the program's own.
 * @type {(number | null)[]}
 */
const ownFrames = [null];
for (let stack = 1; stack < callers.length; stack += 1) {
  const frame = stackFrames[stack];
  ownFrames.push(frames[frame].is_own ? frame : ownFrames[callers[stack]]);
}

/**
 * Returns the frame that a stack's sample counts for: the innermost of the program's own, or else
 * the innermost of all.
 * @param {number} stack
 */
export function lineOf(stack) {
  return stack === 0 ? null : (ownFrames[stack] ?? stackFrames[stack]);
}

/**
 * Says of each stack whether any of its frames has a text in its function, file or module.
 * @param {string} text It is in small letters.
 */
export function stacksHaving(text) {
  const isWanted = frames.map((_, frame) => frameLabel(frame).toLowerCase().includes(text));
  const answers = [false];
  for (let stack = 1; stack < callers.length; stack += 1) {
    answers.push(isWanted[stackFrames[stack]] || answers[callers[stack]]);
  }
  return answers;
}

/**
 * Returns the text of a frame's line, if the page has it.
 * @param {number} frame
 */
export function textOf(frame) {
  const { file, line } = frames[frame];
  if (file === null || line === null) return null;
  const { numbers, texts } = data.files[file];
  const position = d3.bisectLeft(numbers, line);
  return numbers[position] === line ? texts[position].trim() : null;
}

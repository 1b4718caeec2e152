// Axes whose ticks are at round values.

import { SHORT_NUMBERS, byteUnit, timeUnit } from "page/ui/format.js";

const TICKS = 5;

/**
 * @typedef {object} Axis
 * @property {number} end The value at its far end. It starts at 0.
 * @property {{ at: number, text: string }[]} ticks Each is at a share of its length.
 */

/** @typedef {(most: number, options?: { ticks?: number, isExact?: boolean }) => Axis} AxisMaker */

/**
 * The axis goes on to the next round value, unless it is to be exact.
 * @param {number} most
 * @param {{ size: number, label: (value: number) => string, isWhole?: boolean }} unit
 * @param {{ ticks?: number, isExact?: boolean }} options
 * @returns {Axis}
 */
function roundAxis(most, unit, { ticks = TICKS, isExact = false } = {}) {
  const inUnits = most / unit.size || 1;
  const end = isExact ? inUnits : d3.nice(0, inUnits, ticks)[1];
  const values = d3
    .ticks(0, end, ticks)
    .filter((value) => !unit.isWhole || Number.isInteger(value));
  return {
    end: end * unit.size,
    ticks: values.map((value) => ({ at: value / end, text: value ? unit.label(value) : "0" })),
  };
}

/** @type {AxisMaker} */
export function countAxis(most, options) {
  return roundAxis(most, { size: 1, label: SHORT_NUMBERS.format, isWhole: true }, options);
}

/** @type {AxisMaker} */
export function bytesAxis(most, options) {
  const { size, name } = byteUnit(most);
  const unit = { size, label: (/** @type {number} */ value) => `${value} ${name}` };
  return roundAxis(most, { ...unit, isWhole: size === 1 }, options);
}

/** @type {AxisMaker} */
export function secondsAxis(most, options) {
  const { size, name } = timeUnit(most);
  return roundAxis(most, { size, label: (value) => `${value} ${name}` }, options);
}

/** @returns {Axis} */
export function percentAxis() {
  return { end: 1, ticks: [0, 0.25, 0.5, 0.75, 1].map((at) => ({ at, text: `${100 * at}%` })) };
}

/**
 * Labels the left edges of some bars of one width, or of every few if there are many.
 * @param {string[]} labels
 * @returns {Axis}
 */
export function edgeAxis(labels) {
  const step = Math.ceil(labels.length / (TICKS + 2));
  const ticks = labels.map((text, position) => ({ at: position / labels.length, text }));
  return { end: labels.length, ticks: ticks.filter((_, position) => position % step === 0) };
}

// The samples that the reader has selected, by time and by phase, and the nodes to see them on:
// those of the prediction if there is one, or the measured ones.

/** @import { Span } from "page/charts/plot.js" */
/** @import { MachineData, SampleRoutes } from "page/types.js" */
import { data } from "page/model/data.js";
import { STORE, noPlaces } from "page/model/places.js";
import { count, duration } from "page/ui/format.js";

export const samples = data.samples;
export const ALL_SAMPLES = d3.range(samples.weights.length);
/** A chart over time divides the run into this many equal parts. */
export const BINS = data.heap.over_time.length;

/**
 * @typedef {object} Selection
 * @property {number[]} ids The positions of its samples, in the lists of `samples`.
 * @property {Span[]} spans Its stretches of the run. The list is empty if it has all of the time.
 * @property {boolean} isWhole
 * @property {string} text Says what it is.
 * @property {boolean} isPredicted
 * @property {SampleRoutes} routes
 * @property {MachineData} machine
 */

/**
 * A parameter that makes no sense selects as if it were absent.
 * @param {URLSearchParams} parameters
 * @returns {Selection}
 */
export function selectionOf(parameters) {
  const phase = Number(parameters.get("phase") ?? NaN);
  const phaseName = data.phases.inferred[phase];
  const { spans, text } = timesOf(parameters);
  const isSelected = Array(samples.steps).fill(spans.length === 0);
  for (const { start, end } of spans) {
    isSelected.fill(true, Math.floor(start * samples.steps), Math.ceil(end * samples.steps));
  }

  const predicted = parameters.get("nodes") === "measured" ? null : data.predicted;
  /** @param {number} id */
  const isInPhase = (id) => !phaseName || samples.phases[id] === phase;
  return {
    ids: ALL_SAMPLES.filter((id) => isSelected[samples.times[id]] && isInPhase(id)),
    spans,
    isWhole: spans.length === 0 && !phaseName,
    text: [phaseName, text].filter(Boolean).join(", ") || "the whole run",
    isPredicted: predicted !== null,
    routes: (predicted && samples.predicted) ?? samples.measured,
    machine: predicted ?? data.measured,
  };
}

/** @param {URLSearchParams} parameters */
function timesOf(parameters) {
  const name = parameters.get("named");
  const named = data.phases.named.filter((phase) => phase.name === name);
  if (named.length > 0) return { spans: named, text: `"${name}"` };

  const { seconds } = data.run;
  const from = Math.max(0, Number(parameters.get("from") ?? NaN));
  const to = Math.min(seconds, Number(parameters.get("to") ?? NaN));
  if (from < to) {
    const span = { start: from / seconds, end: to / seconds };
    return { spans: [span], text: `${duration(from)} to ${duration(to)}` };
  }
  return { spans: [], text: "" };
}

/**
 * Returns the whole run, on the predicted nodes or on the measured ones.
 * @param {boolean} isPredicted
 */
export function wholeRun(isPredicted) {
  return selectionOf(new URLSearchParams(isPredicted ? "" : "nodes=measured"));
}

/** @param {number[]} ids */
export function weightOf(ids) {
  return d3.sum(ids, (id) => samples.weights[id]);
}

/**
 * @param {Selection} selection
 * @param {number[]} ids
 */
export function placesOf({ routes }, ids) {
  const places = noPlaces();
  for (const id of ids) {
    if (routes.places[id] !== STORE) places[routes.places[id]] += samples.weights[id];
  }
  return places;
}

/** @param {number} id */
export function binOf(id) {
  return Math.floor((samples.times[id] * BINS) / samples.steps);
}

/**
 * Sums some samples in each equal part of the run.
 * @param {number[]} ids
 */
export function overTime(ids) {
  const bins = Array(BINS).fill(0);
  for (const id of ids) bins[binOf(id)] += samples.weights[id];
  return bins;
}

/**
 * Divides samples by a key, the heaviest group first. Those whose key is null are left out.
 * @param {number[]} ids
 * @param {(id: number) => number | null} keyOf
 */
export function groupsOf(ids, keyOf) {
  const groups = [];
  for (const [key, members] of d3.group(ids, keyOf)) {
    if (key !== null) groups.push({ key, ids: members, weight: weightOf(members) });
  }
  return groups.sort((left, right) => right.weight - left.weight);
}

/**
 * Formats a count that was made from the page's samples.
 * @param {number | null} number
 */
export function approximate(number) {
  return samples.is_estimated && number ? `~${count(number)}` : count(number);
}

/**
 * Marks a title as a prediction's, if the selection is on the predicted nodes.
 * @param {Selection} selection
 * @param {string} title
 */
export function marked({ isPredicted }, title) {
  return isPredicted ? `${title} (predicted)` : title;
}

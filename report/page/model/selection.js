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
 * @property {Span | null} span Its stretch of the run, if it is limited to one.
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
  const conditions = [
    phaseCondition(parameters.get("phase"), data.phases.inferred, samples.phases),
    phaseCondition(
      parameters.get("named"),
      data.phases.named.map((name) => `"${name}"`),
      samples.named_phases,
    ),
    timeCondition(parameters),
  ].filter((condition) => condition !== null);

  const predicted = parameters.get("nodes") === "measured" ? null : data.predicted;
  return {
    ids: ALL_SAMPLES.filter((id) => conditions.every(({ holdsFor }) => holdsFor(id))),
    span: conditions.at(-1)?.span ?? null,
    isWhole: conditions.length === 0,
    text: conditions.map(({ text }) => text).join(", ") || "the whole run",
    isPredicted: predicted !== null,
    routes: (predicted && samples.predicted) ?? samples.measured,
    machine: predicted ?? data.measured,
  };
}

/** @typedef {{ text: string, holdsFor: (id: number) => boolean, span?: Span }} Condition */

/**
 * @param {string | null} parameter
 * @param {string[]} names
 * @param {(number | null)[]} phases The phase of each sample.
 * @returns {Condition | null}
 */
function phaseCondition(parameter, names, phases) {
  const phase = Number(parameter ?? NaN);
  return names[phase] ? { text: names[phase], holdsFor: (id) => phases[id] === phase } : null;
}

/**
 * Samples' times are in steps of the run, so the stretch is moved to the nearest ones.
 * @param {URLSearchParams} parameters
 * @returns {Condition | null}
 */
function timeCondition(parameters) {
  const { steps } = samples;
  const stepSeconds = data.run.seconds / steps;
  /** @param {string} name */
  const stepOf = (name) => Math.round(Number(parameters.get(name) ?? NaN) / stepSeconds);
  const first = Math.max(0, stepOf("from"));
  const end = Math.min(steps, stepOf("to"));
  if (!(first < end)) return null;
  return {
    text: `${duration(first * stepSeconds)} to ${duration(end * stepSeconds)}`,
    holdsFor: (id) => samples.times[id] >= first && samples.times[id] < end,
    span: { start: first / steps, end: end / steps },
  };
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

// The run over time. Dragging over it, or over any other chart of time, selects a stretch.

/** @import { Span } from "page/charts/plot.js" */
/** @import { Selection } from "page/model/selection.js" */
import { secondsAxis } from "page/charts/axes.js";
import { stackedBars } from "page/charts/bars.js";
import { Marks } from "page/charts/marks.js";
import { partAt, plot } from "page/charts/plot.js";
import { changeParameters, currentAddress } from "page/model/address.js";
import { data } from "page/model/data.js";
import { PLACES } from "page/model/places.js";
import {
  ALL_SAMPLES,
  BINS,
  approximate,
  binOf,
  groupsOf,
  overTime,
  placesOf,
  samples,
  weightOf,
} from "page/model/selection.js";
import { placeLegend } from "page/parts/places.js";
import { seriesColour } from "page/ui/colours.js";
import { html } from "page/ui/dom.js";
import { capitalised, count, duration } from "page/ui/format.js";
import { choice, note, predictedTag } from "page/ui/widgets.js";

export const NO_SELECTION = { from: null, to: null, phase: null, named: null };
/** The address has a selection's times to this many digits. */
const TIME_DIGITS = 5;

/** @param {number} bin */
export function nameBin(bin) {
  const length = data.run.seconds / BINS;
  return `${duration(bin * length)} to ${duration((bin + 1) * length)}`;
}

/**
 * Returns the options that make a chart one of time.
 * @param {Selection} selection
 */
export function alongTime({ span: selected }) {
  /** @param {number} share */
  const time = (share) => Number((share * data.run.seconds).toPrecision(TIME_DIGITS));
  /** @param {Span} span */
  const onSelect = ({ start, end }) => changeParameters({ from: time(start), to: time(end) });
  return {
    x: secondsAxis(data.run.seconds, { isExact: true }),
    brush: { selected, onSelect },
    nameBar: nameBin,
  };
}

/**
 * Returns the series for a chart of some samples over time, one for each place.
 * @param {Selection} selection
 * @param {number[]} ids
 */
function placeSeries({ routes }, ids) {
  const byPlace = d3.group(ids, (id) => routes.places[id]);
  return PLACES.map(({ name, colour }, place) => ({
    text: name,
    colour,
    values: overTime(byPlace.get(place) ?? []),
  }));
}

/**
 * Returns the timeline that stands above each view that follows the selection.
 * @param {Selection} selection
 * @param {(id: number) => boolean} [isOwn] Picks the samples of the view's own object or thread.
 */
export function timeline(selection, isOwn) {
  if (ALL_SAMPLES.length === 0) return null;
  const ids = isOwn ? selection.ids.filter(isOwn) : selection.ids;
  const series = placeSeries(selection, ids);
  if (!selection.isWhole) {
    const selected = overTime(ids);
    const all = overTime(isOwn ? ALL_SAMPLES.filter(isOwn) : ALL_SAMPLES);
    const values = all.map((weight, bin) => weight - selected[bin]);
    series.push({ text: "not selected", colour: "var(--line)", values });
  }
  const title = `${isOwn ? "Its" : "All"} ${data.run.accesses} over time`;
  const chart = { ...alongTime(selection), title, series, hidesTitle: true, hidesLegend: true };
  return html(
    "section",
    { id: "timeline", class: "card" },
    controls(selection, ids, title),
    stackedBars({ ...chart, height: 48 }),
    data.phases.inferred.length > 1 && phaseStrip(),
    samples.is_estimated &&
      note(
        `A count with ~ is estimated from the ${count(ALL_SAMPLES.length)} samples on this page.`,
      ),
  );
}

/**
 * @param {Selection} selection
 * @param {number[]} ids
 * @param {string} title
 */
function controls(selection, ids, title) {
  const weight = `${approximate(weightOf(ids))} samples`;
  const status = selection.isWhole
    ? [html("strong", {}, title), html("span", { class: "note" }, " Drag to select a stretch.")]
    : [html("strong", {}, `Selected: ${selection.text}`), `, with ${weight}.`];
  return html(
    "div",
    { class: "controls" },
    html("span", { class: "grow", role: "status" }, status),
    !selection.isWhole &&
      html("button", { onclick: () => changeParameters(NO_SELECTION) }, "Whole run"),
    placeLegend(placesOf(selection, ids)),
    selection.isPredicted && predictedTag(),
    phaseChoice(),
    data.predicted && nodesChoice(selection, data.predicted.nodes.length),
  );
}

function phaseChoice() {
  const { inferred, named, named_count: namedCount } = data.phases;
  const options = [
    { value: "", text: "All" },
    ...named.map((name, position) => ({ value: `named=${position}`, text: `"${name}"` })),
    ...inferred.map((name, position) => ({ value: `phase=${position}`, text: capitalised(name) })),
  ];
  const present = currentAddress().parameters.toString().split("&");
  const chosen = options.findLast(({ value }) => present.includes(value))?.value ?? "";
  /** @param {string} value */
  const choose = (value) =>
    changeParameters({ ...NO_SELECTION, ...Object.fromEntries(new URLSearchParams(value)) });
  const label =
    namedCount > named.length
      ? `Phase (${count(named.length)} of ${count(namedCount)} names)`
      : "Phase";
  return options.length > 1 && choice(label, options, chosen, choose);
}

/**
 * @param {Selection} selection
 * @param {number} imaginedNodes
 */
function nodesChoice({ isPredicted }, imaginedNodes) {
  const options = [
    { value: "", text: `${imaginedNodes} imagined` },
    { value: "measured", text: "As measured" },
  ];
  const chosen = isPredicted ? "" : "measured";
  return choice("Nodes", options, chosen, (value) => changeParameters({ nodes: value || null }));
}

/** Shows the busiest phase at each moment. A click selects that phase, wherever it recurs. */
function phaseStrip() {
  const byBin = d3.group(ALL_SAMPLES, binOf);
  /** @type {(number | undefined)[]} */
  const busiest = d3
    .range(BINS)
    .map((bin) => groupsOf(byBin.get(bin) ?? [], (id) => samples.phases[id])[0]?.key);
  const marks = new Marks();
  for (const [bin, phase] of busiest.entries()) {
    if (phase === undefined) continue;
    marks.box(seriesColour(phase), { x: bin / BINS, y: 0, width: 1 / BINS, height: 1 }, 0.7);
  }

  /** @param {{ x: number }} point */
  const phaseAt = ({ x }) => busiest[partAt(x, BINS)];
  return plot({
    title: "The busiest phase at each moment",
    hidesTitle: true,
    marks,
    height: 10,
    y: { end: 1, ticks: [{ at: 0.5, text: "phases" }] },
    tip(point) {
      const phase = phaseAt(point);
      return phase === undefined ? null : `Click to select ${data.phases.inferred[phase]}`;
    },
    onClick: (point) => changeParameters({ ...NO_SELECTION, phase: phaseAt(point) ?? null }),
  });
}

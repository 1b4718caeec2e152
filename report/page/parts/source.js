// Lines of source, each with its samples and with what it does to which objects.

/** @import { Finding } from "page/model/data.js" */
/** @import { LineFacts } from "page/model/lines.js" */
/** @import { Selection } from "page/model/selection.js" */
/** @import { Child } from "page/ui/dom.js" */
import { frames, textOf } from "page/model/code.js";
import { data, objects } from "page/model/data.js";
import { keyInFile, lineFacts } from "page/model/lines.js";
import {
  approximate,
  groupsOf,
  marked,
  placesOf,
  samples,
  weightOf,
} from "page/model/selection.js";
import { briefObjectLinks, findingLink, lineLink } from "page/parts/links.js";
import { placeBar } from "page/parts/places.js";
import { html } from "page/ui/dom.js";
import { counted } from "page/ui/format.js";
import { note, predictedTag } from "page/ui/widgets.js";

/** An excerpt has this many lines on each side of the one that it is about. */
const LINES_AROUND = 4;
const OBJECTS_NAMED = 3;

/**
 * Returns the objects that some samples fell on, the busiest first.
 * @param {number[]} ids
 */
export function objectsUsed(ids) {
  return groupsOf(ids, (id) => samples.objects[id]).map(({ key }) => objects[key]);
}

/**
 * Shows a line with a few on each side, under a link to its whole file.
 * @param {Selection} selection
 * @param {number} frame
 * @param {string} role
 */
export function excerpt(selection, frame, role) {
  const heading = html("p", { class: "where" }, `${role} `, lineLink(frame));
  const hasText = textOf(frame) !== null;
  return html(
    "div",
    { class: "excerpt" },
    heading,
    hasText && listing(selection, frame, LINES_AROUND),
  );
}

/**
 * Shows the lines that the page has of a frame's file, up to some distance from the frame's own.
 * @param {Selection} selection
 * @param {number} frame
 * @param {number} reach
 */
export function listing(selection, frame, reach = Infinity) {
  const { file, line } = frames[frame];
  if (file === null || line === null) {
    return note(
      "This code has no line numbers. Build it with -g, or install its debug information.",
    );
  }
  const source = data.files[file];
  const facts = lineFacts(selection);
  const texts = new Map(source.numbers.map((number, at) => [number, source.texts[at]]));
  // A line whose text is missing still has its samples.
  const framesHere = frames.filter((other) => other.file === file);
  const known = new Set([...source.numbers, ...framesHere.map((other) => other.line ?? line)]);
  const numbers = d3.sort(known).filter((number) => Math.abs(number - line) <= reach);

  const factsOf = (/** @type {number} */ number) => facts.get(keyInFile(file, number));
  const longest = d3.max(numbers, (number) => weightOf(factsOf(number)?.ids ?? [])) ?? 1;
  const isWhole = reach === Infinity;
  /** @type {Child[]} */
  const rows = [];
  let previous = isWhole ? 0 : numbers[0] - 1;
  for (const number of numbers) {
    rows.push(gapRow(number - previous - 1));
    const shown = {
      number,
      text: texts.get(number),
      facts: factsOf(number),
      isTarget: number === line,
    };
    rows.push(lineRow(selection, shown, longest));
    rows.push(isWhole && shown.facts?.findings.map(findingRow));
    previous = number;
  }
  rows.push(isWhole && source.line_count !== null && gapRow(source.line_count - previous));

  const headings = ["Samples", marked(selection, "Where"), "In calls", "Line", "", ""];
  const head = html(
    "thead",
    {},
    html(
      "tr",
      {},
      headings.map((heading) => html("th", {}, heading)),
    ),
  );
  return [
    html("table", { class: "source" }, head, html("tbody", {}, rows)),
    source.line_count === null && note(whyNoText(source.numbers.length > 0)),
  ];
}

/** @param {boolean} hasSavedLines */
function whyNoText(hasSavedLines) {
  if (data.run.hides_source) return "This page was written with --no-source.";
  if (hasSavedLines) {
    return "These are the lines that the recording saved. The file has changed since, or was not there when this page was written, or there was no more room on the page.";
  }
  return "The recording has no text of this file: it was not there, or was newer than the program.";
}

/** @param {number} lineCount */
function gapRow(lineCount) {
  const text = `${counted(lineCount, "line")} left out`;
  return (
    lineCount > 0 &&
    html("tr", { class: "gap" }, html("td", { colspan: 4 }), html("td", { colspan: 2 }, text))
  );
}

/**
 * @param {Selection} selection
 * @param {{ number: number, text?: string, facts?: LineFacts, isTarget: boolean }} line
 * @param {number} longest
 */
function lineRow(selection, { number, text, facts, isTarget }, longest) {
  const ids = facts?.ids ?? [];
  return html(
    "tr",
    { class: isTarget ? "target" : null },
    html("td", {}, ids.length > 0 && approximate(weightOf(ids))),
    html("td", {}, ids.length > 0 && placeBar(placesOf(selection, ids), longest)),
    html("td", { class: "faint" }, facts?.inCalls ? approximate(facts.inCalls) : null),
    html("td", { class: "faint" }, number),
    html("td", { class: "text" }, text),
    html("td", { class: "deeds" }, facts && deeds(facts)),
  );
}

/**
 * Says what a line does, and to which objects.
 * @param {LineFacts} facts
 */
function deeds({ allocates, touchesFirst, ids }) {
  const byVerb = { allocates, "first touches": touchesFirst, uses: objectsUsed(ids) };
  const done = Object.entries(byVerb).filter(([, list]) => list.length > 0);
  return done.map(([verb, list], position) => [
    position > 0 && "; ",
    `${verb} `,
    briefObjectLinks(list, OBJECTS_NAMED),
  ]);
}

/** @param {Finding} finding */
function findingRow(finding) {
  const words = [findingLink(finding), " ", finding.is_predicted && predictedTag(), finding.remedy];
  return html(
    "tr",
    { class: "remark" },
    html("td", { colspan: 4 }),
    html("td", { colspan: 2 }, words),
  );
}

// The first screen: the verdict, the machine with its traffic, and the ranked findings.

/** @import { Finding } from "page/model/data.js" */
/** @import { Child } from "page/ui/dom.js" */
/** @import { GainData, MachineData, TrafficData } from "page/types.js" */
import { data, findings, objects } from "page/model/data.js";
import { PLACES } from "page/model/places.js";
import { wholeRun } from "page/model/selection.js";
import { findingCard, gainTexts } from "page/parts/finding.js";
import { findingLink, lineLink, link } from "page/parts/links.js";
import { machinePicture, placeOfRoute } from "page/parts/machine.js";
import { objectTable } from "page/parts/object-table.js";
import { placeLegend } from "page/parts/places.js";
import { html, refill } from "page/ui/dom.js";
import { count, counted, percent } from "page/ui/format.js";
import {
  card,
  command,
  note,
  predictedTag,
  switcher,
  tile,
  tiles,
  warnings,
} from "page/ui/widgets.js";

const OBJECTS_SHOWN = 5;
/** The pictures of a machine with more nodes than this need the whole width. */
const NODES_IN_A_SMALL_PICTURE = 4;

export function overviewView() {
  const { verdict, run } = data;
  const machine = data.predicted ?? data.measured;
  const leftOut = data.finding_count - findings.length;
  const isLarge = machine.nodes.length > NODES_IN_A_SMALL_PICTURE;
  return [
    warnings(run.is_complete ? "Warnings" : "This recording is incomplete", run.warnings),
    html(
      "div",
      { class: `first-screen ${isLarge ? "large" : ""}` },
      verdictCard(machine),
      machineCard(machine),
    ),
    findings.length > 0 && html("h2", {}, "Findings, the greatest gain first"),
    html(
      "div",
      { id: "ranked" },
      findings.map((finding) => findingCard(finding)),
    ),
    leftOut > 0 && note(`memreport --verbose has ${counted(leftOut, "lesser finding")} more.`),
    verdict.next_step && card(verdict.next_step.purpose, command(verdict.next_step.command)),
    topObjects(),
    verdict.assumption && card("What the prediction assumes", html("p", {}, verdict.assumption)),
  ];
}

/**
 * @param {string} label
 * @param {GainData | null} gain
 */
function gainTile(label, gain) {
  if (!gain) return null;
  const { value, detail } = gainTexts(gain);
  const element = tile(label, value, detail);
  element.dataset.tip = gain.basis;
  return element;
}

/** @param {MachineData} machine */
function verdictCard({ advised }) {
  const { verdict } = data;
  const hasShare = verdict.non_local !== null && verdict.placement !== "one-node";
  const share = [percent(verdict.non_local), advised && ` → ${percent(advised.non_local)}`];
  const isFixed = data.predicted ? "now and if fixed" : "measured, and predicted if fixed";
  return html(
    "section",
    {
      id: "verdict",
      class: `card verdict ${findings.length > 0 ? "has-findings" : verdict.placement}`,
    },
    html("h2", { class: "verdict-title" }, verdict.title),
    html("p", {}, verdict.reasons),
    tiles(
      hasShare &&
        tile(data.predicted ? "Not local (predicted)" : "Not local", share, advised && isFixed),
      gainTile("Estimated gain: placement", verdict.placement_gain),
      gainTile("Estimated gain: other fixes", verdict.other_gain),
    ),
    findings.length > 0 && startHere(findings[0]),
  );
}

/**
 * The findings may begin below the first screen, so the first is named here too.
 * @param {Finding} finding
 */
function startHere(finding) {
  const line = finding.key_line;
  return html(
    "p",
    { class: "start" },
    html("strong", {}, "Start with ", findingLink(finding, "finding 1")),
    line && [", at ", lineLink(line.frame)],
    `. ${finding.remedy}`,
  );
}

/** @param {MachineData} machine */
function machineCard(machine) {
  const { now, advised, planned } = machine;
  if (now.routes.length === 0) {
    return card(
      "The machine",
      machinePicture(machine, now),
      note("No access to memory is known to have gone from one node to another."),
    );
  }
  const title = data.predicted
    ? `An imagined machine of ${machine.nodes.length} nodes`
    : "The machine";
  const futures = [];
  if (planned) futures.push({ text: "Under the plan", traffic: planned, remark: PLAN });
  if (advised)
    futures.push({ text: "With the fixes", traffic: advised, remark: planned ? FIXES : NO_PLAN });

  const routes = [now, ...futures.map(({ traffic }) => traffic)].flatMap(
    (traffic) => traffic.routes,
  );
  const names = routes.map((route) =>
    placeOfRoute(
      machine.nodes.find(({ id }) => id === route.to),
      route.is_local,
    ),
  );
  const hosts =
    machine.host_count > 1 &&
    note(`The traffic of ${count(machine.host_count)} hosts is laid over one machine.`);
  return html(
    "section",
    { id: "machine", class: "card" },
    html(
      "div",
      { class: "controls" },
      html("h3", { class: "grow" }, title, " ", data.predicted && predictedTag()),
      placeLegend(PLACES.map(({ name }) => Number(names.some((used) => used === name)))),
    ),
    html(
      "div",
      { class: "pictures" },
      picture(
        machine,
        now,
        html("strong", {}, "Now"),
        "A band is as wide as its share of the accesses.",
      ),
      futures.length > 0 && futurePicture(machine, futures),
    ),
    hosts,
  );
}

const PLAN = "Predicted. A plan, from memreport --plan, needs no change to the program.";
const FIXES = "Predicted, if all the advice on placement is followed.";
const NO_PLAN = "Predicted. A plan cannot do this: it takes the advice below.";

/**
 * @param {MachineData} machine
 * @param {TrafficData} traffic
 * @param {Child} heading
 * @param {string} remark
 */
function picture(machine, traffic, heading, remark) {
  const share = html("span", {}, `${percent(traffic.non_local)} not local`);
  return html(
    "figure",
    {},
    html("figcaption", {}, heading, share),
    machinePicture(machine, traffic),
    note(remark),
  );
}

/**
 * @param {MachineData} machine
 * @param {{ text: string, traffic: TrafficData, remark: string }[]} futures
 */
function futurePicture(machine, futures) {
  const share = html("span");
  const body = html("div");
  const buttons = switcher(futures, ({ traffic, remark }) => {
    refill(share, `${percent(traffic.non_local)} not local`);
    refill(body, machinePicture(machine, traffic), note(remark));
  });
  return html("figure", {}, html("figcaption", {}, buttons, share), body);
}

function topObjects() {
  const sampled = objects.filter(({ usage }) => usage).slice(0, OBJECTS_SHOWN);
  return (
    sampled.length > 0 &&
    card(
      "The most costly objects",
      objectTable(wholeRun(data.predicted !== null), sampled, { shown: OBJECTS_SHOWN }),
      html("p", {}, link("objects", `All ${counted(data.object_count, "object")}`)),
    )
  );
}

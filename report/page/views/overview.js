// The first screen: the verdict, the machine with its traffic, and the ranked findings.

/** @import { Finding } from "page/model/data.js" */
/** @import { GainData, MachineData } from "page/types.js" */
import { data, findings, objects } from "page/model/data.js";
import { wholeRun } from "page/model/selection.js";
import { findingCard, gainTexts } from "page/parts/finding.js";
import { findingLink, lineLink, link } from "page/parts/links.js";
import { objectTable } from "page/parts/object-table.js";
import { machineCard } from "page/parts/traffic.js";
import { html } from "page/ui/dom.js";
import { counted, percent } from "page/ui/format.js";
import { card, command, note, tile, tiles, warnings } from "page/ui/widgets.js";

/** The pictures of a machine with more nodes than this need the whole width. */
const NODES_IN_A_SMALL_PICTURE = 4;

export function overviewView() {
  const { verdict, run } = data;
  const machine = data.predicted ?? data.measured;
  const leftOut = data.finding_count - findings.length;
  const isOneNode = machine.nodes.length <= 1;
  const isLarge = machine.nodes.length > NODES_IN_A_SMALL_PICTURE;
  return [
    warnings(run.is_complete ? "Warnings" : "This recording is incomplete", run.warnings),
    html(
      "div",
      { class: `first-screen ${isLarge || isOneNode ? "stacked" : ""}` },
      verdictCard(machine),
      !isOneNode && machineCard(machine),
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
function shareTile({ advised, planned }) {
  const { non_local: now, placement } = data.verdict;
  if (now === null || placement === "one-node") return null;
  const label = data.predicted ? "Not local (predicted)" : "Not local";
  if (!advised) return tile(label, percent(now));
  const states = data.predicted ? "now and if fixed" : "measured, and predicted if fixed";
  const underPlan = planned && `; ${percent(planned.non_local)} under the plan`;
  return tile(label, `${percent(now)} → ${percent(advised.non_local)}`, [states, underPlan]);
}

/** @param {MachineData} machine */
function verdictCard(machine) {
  const { verdict } = data;
  const ofPlacement = [
    shareTile(machine),
    gainTile("Estimated gain: placement", verdict.placement_gain),
  ];
  const others = findings.filter(
    ({ gain, is_about_placement: isPlacement }) => gain && !isPlacement,
  );
  const otherName = (others.length === 1 && verdict.greater_cost?.toLowerCase()) || "other fixes";
  const ofOthers = gainTile(`Estimated gain: ${otherName}`, verdict.other_gain);
  const isWorthActing = verdict.placement === "matters" || verdict.greater_cost !== null;
  return html(
    "section",
    { id: "verdict", class: `card verdict ${isWorthActing ? "worth-acting" : verdict.placement}` },
    html("h2", { class: "verdict-title" }, verdict.title),
    html("p", {}, verdict.reasons),
    tiles(verdict.greater_cost ? [ofOthers, ofPlacement] : [ofPlacement, ofOthers]),
    isWorthActing && startHere(findings[0]),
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
    html("strong", {}, "Start with ", findingLink(finding, finding.title)),
    html("br"),
    finding.remedy,
    line && [" See ", lineLink(line.frame), "."],
  );
}

function topObjects() {
  const leading = data.leading_objects.map((position) => objects[position]);
  if (leading.length === 0) return null;
  return card(
    "Top objects",
    objectTable(wholeRun(data.predicted !== null), leading, { shown: leading.length }),
    html("p", {}, link("objects", `All ${counted(data.object_count, "object")}`)),
  );
}

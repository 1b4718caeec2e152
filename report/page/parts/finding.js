// A finding in brief, and its advice.

/** @import { Finding } from "page/model/data.js" */
/** @import { Amount, GainData } from "page/types.js" */
import { findingLink, quotedLine } from "page/parts/links.js";
import { html } from "page/ui/dom.js";
import { capitalised, percent } from "page/ui/format.js";
import { command, predictedTag, tag, withCode } from "page/ui/widgets.js";

/**
 * Returns a gain's figure, and what that is a share of.
 * @param {GainData} gain
 */
export function gainTexts({ estimate, at_most: atMost, condition }) {
  const proviso = condition ? `, ${condition}` : "";
  if (estimate === null)
    return { value: `≤ ${percent(atMost)}`, detail: `of the CPU time${proviso}` };
  return {
    value: percent(estimate),
    detail: `of the CPU time; at most ${percent(atMost)}${proviso}`,
  };
}

/**
 * @param {Finding} finding
 * @param {{ isLinked?: boolean }} options
 */
export function findingCard(finding, { isLinked = true } = {}) {
  const { key_line: keyLine, change, gain } = finding;
  const words = html(
    "div",
    { class: "words" },
    html(
      "h3",
      {},
      isLinked ? findingLink(finding, finding.title) : finding.title,
      " ",
      tag(finding.pattern),
      finding.is_predicted && predictedTag(),
    ),
    html("p", { class: "remedy" }, finding.remedy),
    keyLine &&
      html("p", { class: "where" }, `${capitalised(keyLine.role)} `, quotedLine(keyLine.frame)),
  );
  const effect = html(
    "div",
    { class: "change" },
    html("div", { class: "label" }, change.measure),
    amountRow("now", change.before, "var(--remote)"),
    change.after && amountRow("if fixed", change.after, "var(--local)"),
  );
  return html(
    "article",
    { class: `card finding ${finding.is_predicted ? "predicted" : ""}` },
    html("div", { class: "number" }, finding.number),
    words,
    effect,
    gain && gainFigure(gain),
  );
}

/**
 * @param {string} when
 * @param {Amount} amount
 * @param {string} colour
 */
function amountRow(when, { text, share }, colour) {
  const filled = html("i", { style: `width:${100 * share}%;background:${colour}` });
  const tip = when === "now" ? null : "This is predicted, if the advice is followed.";
  return html(
    "div",
    { class: "amount", "data-tip": tip },
    html("span", { class: "note" }, when),
    html("div", { class: "bar track" }, filled),
    html("strong", {}, text),
  );
}

/** @param {GainData} gain */
function gainFigure(gain) {
  const { value, detail } = gainTexts(gain);
  return html(
    "div",
    { class: "gain", "data-tip": gain.basis },
    html("div", { class: "label" }, "Estimated gain"),
    html("div", { class: "value" }, value),
    html("div", { class: "note" }, detail),
  );
}

/** @param {Finding} finding */
export function adviceList({ advice }) {
  const items = advice.map((step) =>
    html("li", {}, withCode(step.text), step.command && command(step.command)),
  );
  return items.length > 0 && html("ul", { class: "advice" }, items);
}

// The links between the views.

/** @import { Finding, PageObject } from "page/model/data.js" */
/** @import { Child } from "page/ui/dom.js" */
import { addressOf } from "page/model/address.js";
import { frameLabel, textOf } from "page/model/code.js";
import { data } from "page/model/data.js";
import { html } from "page/ui/dom.js";
import { listed } from "page/ui/widgets.js";

/**
 * @param {string} path
 * @param {Child} text
 * @param {Record<string, string | number | null>} parameters
 */
export function link(path, text, parameters = {}) {
  return html("a", { href: addressOf(path, parameters) }, text);
}

/** @param {PageObject} object */
export function objectLink(object, text = object.name) {
  return link(`object-${object.id}`, text);
}

/**
 * Links to the first few objects, by their variables where they have those, and counts the rest.
 * @param {PageObject[]} objects
 * @param {number} most
 */
export function briefObjectLinks(objects, most) {
  const links = objects.slice(0, most).map((object) => {
    const anchor = objectLink(object, object.name.split(" from ")[0]);
    anchor.dataset.tip = object.name;
    return anchor;
  });
  return listed(links, objects.length);
}

/** @param {Finding} finding */
export function findingLink(finding, text = `Finding ${finding.number}`) {
  return link(`finding-${finding.number}`, text);
}

/** @param {number} frame */
export function lineLink(frame, text = frameLabel(frame)) {
  return link(`source-${frame}`, text);
}

/**
 * Links to a line, and quotes it.
 * @param {number} frame
 */
export function quotedLine(frame) {
  const text = textOf(frame);
  return [lineLink(frame), text && [" ", html("code", {}, text)]];
}

/** @param {number} position */
export function threadLabel(position) {
  const { tid, name, rank } = data.threads[position];
  return rank === null ? `${tid} ${name}` : `rank ${rank}: ${tid} ${name}`;
}

/** @param {number} position */
export function threadLink(position, text = threadLabel(position)) {
  return link(`thread-${position}`, text);
}

/** @param {number} rank */
export function rankLink(rank) {
  return data.job ? link(`rank-${rank}`, `rank ${rank}`) : `rank ${rank}`;
}

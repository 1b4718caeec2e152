// The report's data, with the objects in one list and with the links that run the other way.

/** @import { FindingData, ObjectData, ReportData } from "page/types.js" */
import { embeddedData } from "page/ui/dom.js";

/** @type {ReportData} */
export const data = embeddedData();

/**
 * @typedef {object} ObjectLinks
 * @property {number} position
 * @property {Finding[]} findings
 * @property {boolean} isLesser The page has only its stack and the totals of its blocks.
 */
/** @typedef {ObjectData & ObjectLinks} PageObject */
/** @typedef {FindingData & { number: number }} Finding */

/** @type {Finding[]} */
export const findings = data.findings.map((finding, position) => ({
  ...finding,
  number: position + 1,
}));

/** @type {PageObject[]} */
export const objects = [...data.objects, ...lesserSites()].map((object, position) => ({
  ...object,
  position,
  findings: [],
  isLesser: position >= data.objects.length,
}));

export const objectsById = d3.rollup(
  objects,
  ([first]) => first,
  ({ id }) => id,
);

for (const finding of findings) {
  for (const position of finding.objects) objects[position].findings.push(finding);
}

/** @returns {ObjectData[]} */
function lesserSites() {
  const sites = data.lesser_sites;
  return sites.ids.map((id, at) => ({
    id,
    name: sites.names[at],
    kind: "heap",
    stack: sites.stacks[at],
    site: sites.sites[at],
    blocks: {
      count: sites.counts[at],
      bytes: sites.bytes[at],
      live_bytes: sites.live_bytes[at],
      peak_bytes: sites.peak_bytes[at],
      unfreed_bytes: sites.unfreed_bytes[at],
      usual_lifetime: sites.usual_lifetimes[at],
    },
    first_touched_at: [],
    contents: null,
    label: null,
    resident: null,
    faults: null,
    page_moves: null,
    usage: null,
  }));
}

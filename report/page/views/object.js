// One object: its findings, its size, who uses which part of it, and its code.

/** @import { PageObject } from "page/model/data.js" */
/** @import { Selection } from "page/model/selection.js" */
/** @import { RankPartData, UsageData } from "page/types.js" */
import { framesOf } from "page/model/code.js";
import { data, objectsById } from "page/model/data.js";
import { notLocalShare } from "page/model/places.js";
import { samples, wholeRun } from "page/model/selection.js";
import { BY_LINE, BY_THREAD, breakdown } from "page/parts/breakdowns.js";
import { adviceList, findingCard } from "page/parts/finding.js";
import { hardwareCards, latencyCard } from "page/parts/hardware.js";
import { cacheLineCard, fieldsCard } from "page/parts/layout.js";
import { link, quotedLine, rankLink } from "page/parts/links.js";
import { objectMaps } from "page/parts/object-maps.js";
import { placeColumns, placesText } from "page/parts/places.js";
import { excerpt } from "page/parts/source.js";
import { timeline } from "page/parts/timeline.js";
import { html } from "page/ui/dom.js";
import { bytes, capitalised, count, counted, percent } from "page/ui/format.js";
import { numberColumn, table } from "page/ui/table.js";
import {
  card,
  definitions,
  folded,
  note,
  predictedTag,
  tag,
  tile,
  tiles,
} from "page/ui/widgets.js";
import { missingView } from "page/views/missing.js";

const CACHE_LINES_SHOWN = 3;
const FRAMES_SHOWN = 8;

/**
 * @param {Selection} selection
 * @param {string} id
 */
export function objectView(selection, id) {
  const object = objectsById.get(id);
  if (!object) return missingView("object", id, "objects");
  const { usage } = object;
  const findings = object.findings.map((finding) => {
    const element = findingCard(finding);
    element.append(adviceList(finding) || "");
    return element;
  });
  return [
    html("h2", {}, object.name),
    summary(object),
    findings,
    usage ? usageCards(selection, object, usage) : note(whyNoUsage(object)),
    codeCard(selection, object),
  ];
}

/** @param {PageObject} object */
function whyNoUsage({ isLesser, id }) {
  if (!isLesser) return "No access to this object was sampled.";
  return `This page has only the stack and the bytes of this lesser object. memreport --object ${id} tells the rest.`;
}

/** @param {PageObject} object */
function summary({
  id,
  kind,
  label,
  contents,
  blocks,
  resident,
  faults,
  usage,
  page_moves: moves,
}) {
  const writes = typeof usage?.write_share === "number" && `${percent(usage.write_share)} writes`;
  const predicted = usage?.predicted_places;
  const saysMore = data.measured.nodes.length > 1 || resident?.text.includes("working set");
  return card(
    null,
    html(
      "p",
      {},
      tag(kind),
      label && [
        tag(label.name),
        label.is_predicted && predictedTag(),
        `${capitalised(label.meaning)}. `,
      ],
      html("span", { class: "note" }, `id ${id}`),
    ),
    tiles(
      usage && tile(capitalised(data.run.accesses), count(d3.sum(usage.places)), writes),
      usage && tile("Not local", percent(notLocalShare(usage.places)), placesText(usage.places)),
      predicted &&
        tile(
          "Not local (predicted)",
          percent(notLocalShare(predicted)),
          `on ${data.predicted?.nodes.length} nodes`,
        ),
      blocks && tile("Allocated", bytes(blocks.bytes), `in ${counted(blocks.count, "block")}`),
      blocks &&
        tile(
          "Peak",
          bytes(blocks.live_bytes),
          blocks.peak_bytes !== null && `${bytes(blocks.peak_bytes)} at the heap's peak`,
        ),
      tile("Resident", bytes(resident?.bytes), resident ? "at its most" : "not counted"),
      typeof blocks?.unfreed_bytes === "number" && tile("Never freed", bytes(blocks.unfreed_bytes)),
    ),
    definitions({
      Type: contents,
      Pages: saysMore && resident?.text,
      "Page faults": faults && [
        `${count(faults.minor)} minor and ${count(faults.major)} major`,
        faults.huge_page_share !== null &&
          `; ${percent(faults.huge_page_share)} of the bytes came in huge pages`,
      ],
      "Watched pages moved": moves,
    }),
  );
}

/**
 * @param {Selection} selection
 * @param {PageObject} object
 * @param {UsageData} usage
 */
function usageCards(selection, { position }, usage) {
  /** @param {number} id */
  const isOwn = (id) => samples.objects[id] === position;
  const ids = selection.ids.filter(isOwn);
  const lines = data.cache_lines.filter(({ parts }) =>
    parts.some(({ object }) => object === position),
  );
  const moreLines = lines.length - CACHE_LINES_SHOWN;
  return [
    lines.slice(0, CACHE_LINES_SHOWN).map(cacheLineCard),
    moreLines > 0 && note(link("cache-lines", counted(moreLines, "more contended line"))),
    usage.fields && fieldsCard(usage.fields),
    hardwareCards(usage),
    data.job && ranksCard(usage.ranks),
    timeline(selection, isOwn),
    ids.length > 0 && card(null, objectMaps(selection, ids, usage)),
    latencyCard(selection, ids),
    card("Used at", breakdown(selection, ids, BY_LINE)),
    card("Used by", breakdown(selection, ids, BY_THREAD)),
  ];
}

/** @param {RankPartData[] | null} parts */
function ranksCard(parts) {
  if (!parts)
    return note(
      "This page has no room for each rank's part of this object; memreport --json has it.",
    );
  return card(
    "By rank, as measured in the whole run",
    table({
      id: "by-rank",
      rows: parts,
      shown: 8,
      columns: [
        {
          heading: "Rank",
          style: "name",
          value: ({ rank }) => rank,
          cell: ({ rank }) => rankLink(rank),
        },
        ...placeColumns(wholeRun(false), parts, { isExact: true }),
        numberColumn("Allocated", (part) => part.bytes, bytes),
      ],
    }),
  );
}

/**
 * @param {Selection} selection
 * @param {PageObject} object
 */
function codeCard(selection, { site, stack, first_touched_at: firstTouches }) {
  const [firstTouch, ...otherTouches] = firstTouches;
  const frames = framesOf(stack);
  if (frames.length === 0 && firstTouch === undefined) return null;
  const role = firstTouch === site ? "Allocated and first touched at" : "Allocated at";
  return card(
    "The code",
    site !== null && excerpt(selection, site, role),
    firstTouch !== undefined &&
      firstTouch !== site &&
      excerpt(selection, firstTouch, "First touched at"),
    definitions({
      "Also first touched at": folded(otherTouches.map(quotedLine), FRAMES_SHOWN),
      "Allocating stack": folded(frames.map(quotedLine), FRAMES_SHOWN),
    }),
  );
}

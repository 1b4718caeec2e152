// What lies where inside an object: the fields of its elements, and its contended cache lines.

/** @import { CacheLineData, FieldsData } from "page/types.js" */
import { data, objects } from "page/model/data.js";
import { briefObjectLinks, lineLink, threadLabel, threadLink } from "page/parts/links.js";
import { approximate } from "page/model/selection.js";
import { seriesColour } from "page/ui/colours.js";
import { html } from "page/ui/dom.js";
import { count, counted, percent } from "page/ui/format.js";
import { numberColumn, table } from "page/ui/table.js";
import { card, folded, legend, listed, note } from "page/ui/widgets.js";

const LINE_BYTES = 64;
/** A part whose size is not known is drawn as a word. */
const WORD_BYTES = 8;
const THREADS_NAMED = 4;

/** @param {FieldsData} fields */
export function fieldsCard({ shown, count: fieldCount, elsewhere }) {
  const all = d3.sum(shown, (field) => field.samples) + elsewhere;
  const heaviest = d3.max(shown, (field) => field.samples) || 1;
  /** @param {number} weight */
  const bar = (weight) =>
    html("i", { style: `width:${(100 * weight) / heaviest}%;background:var(--series0)` });
  return card(
    "Fields, summed over all elements and the whole run",
    table({
      id: "fields",
      rows: shown,
      shown: 40,
      columns: [
        {
          heading: "Field",
          style: "name",
          value: ({ name }) => name,
          cell: ({ name }) => html("code", {}, name),
        },
        numberColumn("Offset", ({ offset }) => offset),
        numberColumn(
          "Bytes",
          ({ size }) => size,
          (size) => (size ? count(size) : "the rest"),
        ),
        numberColumn("Samples", (field) => field.samples, approximate),
        {
          heading: "",
          style: "text",
          cell: (field) => html("div", { class: "bar" }, bar(field.samples)),
        },
        numberColumn("Writes", ({ writes }) => writes, approximate),
        {
          heading: "Used at",
          style: "name",
          cell: (field) =>
            listed(
              field.lines.map((frame) => lineLink(frame)),
              field.line_count,
            ),
        },
      ],
    }),
    fieldCount > shown.length &&
      note(`The other ${counted(fieldCount - shown.length, "field")} have fewer samples, or none.`),
    elsewhere > 0 && note(`${percent(elsewhere / all)} of the samples fell on no known field.`),
  );
}

/** @param {number[]} threads */
function threadList(threads) {
  const links = threads
    .slice(0, THREADS_NAMED)
    .map((thread) => threadLink(thread, String(data.threads[thread].tid)));
  return listed(links, threads.length);
}

/**
 * @param {CacheLineData} line
 * @param {number} position
 */
export function cacheLineCard({ summary, parts }, position) {
  const owners = new Set(parts.flatMap(({ object }) => (object === null ? [] : [objects[object]])));
  return card(
    ["A contended line in ", briefObjectLinks([...owners], owners.size)],
    html("p", {}, summary),
    lineStrip(parts),
    table({
      id: `cache-line-${position}`,
      rows: parts,
      columns: [
        { heading: "What", style: "name", cell: ({ name }) => name },
        numberColumn("Offset", ({ offset }) => offset),
        numberColumn("Reads", ({ reads }) => reads),
        numberColumn("Writes", ({ writes }) => writes),
        numberColumn(
          "Spins",
          ({ spins }) => spins,
          count,
          "Samples of a thread that was waiting for the value to change",
        ),
        { heading: "Readers", style: "words", cell: ({ readers }) => threadList(readers) },
        { heading: "Writers", style: "words", cell: ({ writers }) => threadList(writers) },
        {
          heading: "At",
          style: "name",
          cell: ({ lines }) =>
            folded(
              lines.map((frame) => lineLink(frame)),
              1,
            ),
        },
      ],
    }),
  );
}

/**
 * Draws the line's bytes, each part in the colour of its busiest writer or else reader.
 * @param {CacheLineData["parts"]} parts
 */
function lineStrip(parts) {
  const mainUsers = parts.map(({ writers, readers }) => writers[0] ?? readers[0] ?? -1);
  const users = d3.sort(new Set(mainUsers.filter((thread) => thread >= 0)));
  const boxes = parts.map((part, position) => {
    const room = (parts[position + 1]?.offset ?? LINE_BYTES) - part.offset;
    const size = Math.min(part.size || WORD_BYTES, room);
    const colour = seriesColour(users.indexOf(mainUsers[position]));
    const style = `grid-column:${part.offset + 1} / span ${size};background:${colour}`;
    const tip = `${part.name}, at offset ${part.offset}\n${count(part.reads)} reads, ${count(part.writes)} writes`;
    return html("i", { style, class: part.writes > 0 ? "written" : null, "data-tip": tip });
  });
  const entries = users.map((thread, position) => ({
    colour: seriesColour(position),
    text: threadLabel(thread),
  }));
  return [
    html(
      "div",
      { class: "cache-line", role: "img", "aria-label": "The 64 bytes of the line" },
      boxes,
    ),
    legend(entries),
    note(
      "The line's 64 bytes, each part in the colour of its main user. A faint part was not seen written.",
    ),
  ];
}

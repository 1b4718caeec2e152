// A table that sorts, searches, and says how many of its rows are in view.

/** @import { Child } from "page/ui/dom.js" */
import { html, refill } from "page/ui/dom.js";
import { count } from "page/ui/format.js";
import { note } from "page/ui/widgets.js";

const USUAL_ROWS = 15;
/** "Show more" multiplies the rows in view by this. */
const GROWTH = 4;

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} heading
 * @property {(row: Row) => Child} cell
 * @property {(row: Row) => string | number | null} [value] What it sorts by, if it can.
 * @property {"name" | "words" | "text"} [style] A name may break anywhere, words only between
 *   them, and a text not at all. A number, which has no style, is set to the right.
 * @property {string} [meaning]
 */

/**
 * @template Row
 * @typedef {object} Search
 * @property {string} label
 * @property {string} covers Says what is searched.
 * @property {(text: string) => (row: Row) => boolean} matcher The text is in small letters.
 * @property {string | null} [text] What to search for at first.
 */

/**
 * @template Row
 * @typedef {object} TableOptions
 * @property {string} id
 * @property {(Column<Row> | false)[]} columns
 * @property {Row[]} rows
 * @property {number} [shown]
 * @property {Search<Row>} [search]
 * @property {(matches: Row[]) => Child} [summary] Says something of the rows that match.
 */

/** @typedef {{ sortedBy: string | null, isDescending: boolean, text: string, limit: number }} State */

/**
 * How each table was left, by the view and its id, so that going Back finds it so.
 * @type {Map<string, State>}
 */
const states = new Map();

/**
 * @template Row
 * @param {string} heading
 * @param {(row: Row) => number | null | undefined} figure
 * @param {(value: number | null) => Child} format
 * @param {string} [meaning]
 * @returns {Column<Row>}
 */
export function numberColumn(heading, figure, format = count, meaning = undefined) {
  /** @param {Row} row */
  const value = (row) => figure(row) ?? null;
  return { heading, value, cell: (row) => format(value(row)), meaning };
}

/**
 * @template Row
 * @param {TableOptions<Row>} options
 */
export function table({ id, rows, search, summary, shown = USUAL_ROWS, ...options }) {
  const columns = options.columns.filter((column) => column !== false);
  const key = `${location.hash.split("?")[0]} ${id} ${search?.text}`;
  const fresh = { sortedBy: null, isDescending: false, text: search?.text ?? "", limit: shown };
  const state = states.get(key) ?? fresh;
  states.set(key, state);

  const head = html("tr");
  const body = html("tbody");
  const status = html("span", { class: "note", role: "status" });
  const more = html(
    "button",
    { onclick: () => update({ limit: state.limit * GROWTH }) },
    "Show more",
  );

  /** @param {Partial<State>} change */
  function update(change) {
    Object.assign(state, change);
    const text = state.text.trim().toLowerCase();
    const matches = search && text ? rows.filter(search.matcher(text)) : rows;
    const inView = sorted(matches, columns, state).slice(0, state.limit);
    refill(
      body,
      inView.map((row) => tableRow(row, columns)),
    );

    for (const [position, heading] of [...head.children].entries()) {
      const order = state.isDescending ? "descending" : "ascending";
      const isSorted = columns[position].heading === state.sortedBy;
      heading.setAttribute("aria-sort", isSorted ? order : "none");
    }
    more.hidden = inView.length === matches.length;
    const isPlainlyWhole = more.hidden && !search;
    const ofAll = text ? ` that match, of ${count(rows.length)}` : "";
    const counts = `Showing ${count(inView.length)} of ${count(matches.length)}${ofAll}. `;
    refill(status, !isPlainlyWhole && counts, summary?.(matches));
  }

  /** @param {Column<Row>} column */
  function sortBy(column) {
    const isAgain = state.sortedBy === column.heading;
    update({
      sortedBy: column.heading,
      isDescending: isAgain ? !state.isDescending : !column.style,
    });
  }

  refill(
    head,
    columns.map((column) => headingCell(column, () => sortBy(column))),
  );
  update({});
  return html(
    "div",
    { id },
    search && searchBox(search, state.text, (text) => update({ text })),
    html("div", { class: "scroll" }, html("table", {}, html("thead", {}, head), body)),
    html("div", { class: "controls" }, more, status),
  );
}

/**
 * Rows that have no value come last, in either direction.
 * @template Row
 * @param {Row[]} rows
 * @param {Column<Row>[]} columns
 * @param {State} state
 */
function sorted(rows, columns, { sortedBy, isDescending }) {
  const value = columns.find((column) => column.heading === sortedBy)?.value;
  if (!value) return rows;
  const compare = isDescending ? d3.descending : d3.ascending;
  const known = rows.filter((row) => value(row) !== null);
  known.sort((left, right) => compare(value(left) ?? 0, value(right) ?? 0));
  return known.concat(rows.filter((row) => value(row) === null));
}

/**
 * @template Row
 * @param {Row} row
 * @param {Column<Row>[]} columns
 */
function tableRow(row, columns) {
  const cells = columns.map(({ style, cell }) => html("td", { class: style ?? null }, cell(row)));
  return html("tr", {}, cells);
}

/**
 * @template Row
 * @param {Column<Row>} column
 * @param {() => void} onclick
 */
function headingCell({ heading, style, meaning, value }, onclick) {
  const text = value ? html("button", { onclick }, heading) : heading;
  return html("th", { class: style ?? null, "data-tip": meaning ?? null }, text);
}

/**
 * @param {{ label: string, covers: string }} search
 * @param {string} value
 * @param {(text: string) => void} onInput
 */
export function searchBox({ label, covers }, value, onInput) {
  const input = html("input", {
    type: "search",
    value,
    placeholder: label,
    "aria-label": label,
    oninput: () => onInput(input.value),
  });
  return html("div", { class: "controls search" }, input, note(`Search covers ${covers}.`));
}

// The small pieces that every view is made of.

/** @import { Child, Children } from "page/ui/dom.js" */
import { html } from "page/ui/dom.js";
import { count } from "page/ui/format.js";

/** @param {Children} text */
export function note(...text) {
  return html("p", { class: "note" }, text);
}

/**
 * @param {Child} title
 * @param {Children} children
 */
export function card(title, ...children) {
  return html("section", { class: "card" }, title && html("h3", {}, title), children);
}

/**
 * Sets things side by side, as far as the window's width allows.
 * @param {Children} children
 */
export function columns(...children) {
  return html("div", { class: "columns" }, children);
}

/**
 * @param {string} text
 * @param {string | null} meaning
 */
export function tag(text, meaning = null) {
  return html("span", { class: "tag", "data-tip": meaning }, text);
}

/** @param {string} text */
export function predictedTag(text = "predicted") {
  const meaning = "This is predicted, and was not measured.";
  return html("span", { class: "tag predicted", "data-tip": meaning }, text);
}

/**
 * Shows one figure, large.
 * @param {string} label
 * @param {Child} value
 * @param {Child} detail
 */
export function tile(label, value, detail = null) {
  return html(
    "div",
    { class: "tile" },
    html("div", { class: "label" }, label),
    html("div", { class: "value" }, value),
    html("div", { class: "note" }, detail),
  );
}

/** @param {Children} children */
export function tiles(...children) {
  return html("div", { class: "tiles" }, children);
}

/** @param {{ colour: string, text: Child }[]} entries */
export function legend(entries) {
  const items = entries.map(({ colour, text }) => html("span", {}, swatch(colour), text));
  return html("div", { class: "legend" }, items);
}

/** @param {string} colour */
export function swatch(colour) {
  return html("i", { class: "swatch", style: `background:${colour}` });
}

/**
 * Lists terms with what is known of each. A term with nothing is left out.
 * @param {Record<string, Child>} entries
 */
export function definitions(entries) {
  const list = html("dl");
  for (const [term, value] of Object.entries(entries)) {
    if (!value || (Array.isArray(value) && value.length === 0)) continue;
    list.append(html("dt", {}, term), html("dd", {}, value));
  }
  return list;
}

/**
 * Puts each item on a line of its own: the first few at once, and the rest on request.
 * @param {Children} items
 * @param {number} shown
 * @returns {Children}
 */
export function folded(items, shown) {
  const lines = items.map((item) => html("div", {}, item));
  if (lines.length <= shown + 1) return lines;
  const summary = html("summary", {}, `${count(lines.length - shown)} more`);
  return [lines.slice(0, shown), html("details", {}, summary, lines.slice(shown))];
}

/**
 * Puts commas between the first few items, and counts the rest.
 * @param {Children} items
 * @param {number} total
 * @returns {Children}
 */
export function listed(items, total = items.length) {
  const shown = items.map((item, position) => [position > 0 && ", ", item]);
  return [shown, total > items.length && ` and ${count(total - items.length)} more`];
}

/**
 * @param {string} label
 * @param {{ value: string, text: string }[]} options
 * @param {string} chosen
 * @param {(value: string) => void} onChoice
 */
export function choice(label, options, chosen, onChoice) {
  const select = html(
    "select",
    { "aria-label": label, onchange: () => onChoice(select.value) },
    options.map(({ value, text }) => html("option", { value }, text)),
  );
  select.value = chosen;
  return html("label", { class: "choice" }, label, select);
}

/**
 * Shows a few choices side by side, with the first one chosen.
 * @template {{ text: Child }} Option
 * @param {Option[]} options
 * @param {(option: Option) => void} onChoice It is also called at once.
 */
export function switcher(options, onChoice) {
  /** @param {number} chosen */
  function choose(chosen) {
    for (const [position, button] of buttons.entries()) {
      button.setAttribute("aria-pressed", String(position === chosen));
    }
    onChoice(options[chosen]);
  }
  const buttons = options.map(({ text }, position) =>
    html("button", { onclick: () => choose(position) }, text),
  );
  choose(0);
  return html("div", { class: "switcher" }, buttons);
}

/**
 * Shows a command line, which one click selects whole.
 * @param {string} text
 */
export function command(text) {
  return html("pre", { class: "command" }, text);
}

/**
 * @param {string} title
 * @param {string[]} texts
 */
export function warnings(title, texts) {
  const items = texts.map((text) => html("li", {}, withCode(text)));
  const box = html(
    "section",
    { class: "card warning" },
    html("h3", {}, title),
    html("ul", {}, items),
  );
  return texts.length > 0 && box;
}

/**
 * Sets what a sentence has between backticks as code.
 * @param {string} text
 */
export function withCode(text) {
  return text
    .split(/`([^`]*)`/)
    .map((part, position) => (position % 2 ? html("code", {}, part) : part));
}

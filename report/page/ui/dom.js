// Builds elements. A string only ever becomes a text node, so no name can become markup.

/** @typedef {Node | string | number | null | undefined | false} Leaf */
/** @typedef {Leaf | Children} Child */
/** @typedef {Child[]} Children */
/** @typedef {Record<string, string | number | null | ((event: any) => void)>} Attributes */

/**
 * Adds attributes and children. A function is a listener, and null or false is left out.
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Children} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      element.addEventListener(name.replace(/^on/, ""), value);
    } else if (value !== null) {
      element.setAttribute(name, String(value));
    }
  }
  append(element, children);
  return element;
}

/**
 * @param {Element} element
 * @param {Child} child
 */
function append(element, child) {
  if (Array.isArray(child)) {
    for (const each of child) append(element, each);
  } else if (child instanceof Node) {
    element.append(child);
  } else if (child !== null && child !== undefined && child !== false) {
    element.append(String(child));
  }
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Children} children
 */
export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Children} children
 */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Puts other children in place of those that an element has.
 * @param {Element} element
 * @param {Children} children
 */
export function refill(element, ...children) {
  element.replaceChildren();
  append(element, children);
}

/** Returns the data that the page was written with. */
export function embeddedData() {
  return JSON.parse(document.getElementById("data")?.textContent ?? "null");
}

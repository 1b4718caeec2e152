// What a link to something that is not on the page leads to.

import { link } from "page/parts/links.js";
import { html } from "page/ui/dom.js";
import { card } from "page/ui/widgets.js";

/**
 * @param {string} noun
 * @param {string} key
 * @param {string} listPath
 */
export function missingView(noun, key, listPath) {
  return [
    html("h2", {}, `There is no such ${noun} on this page`),
    card(
      null,
      html(
        "p",
        {},
        "The link asks for ",
        html("code", {}, key),
        ". It may be for another recording, or for one with other filters.",
      ),
      noun === "object" &&
        html(
          "p",
          {},
          "If the page had no room for it, ",
          html("code", {}, "memreport --object"),
          " still finds it by that id.",
        ),
      html("p", {}, link(listPath, "See what the page has")),
    ),
  ];
}

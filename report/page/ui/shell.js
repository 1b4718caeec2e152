// What every page has around its content: the heading, and the switch between the themes.

/** @import { Child } from "page/ui/dom.js" */
import { html } from "page/ui/dom.js";
import { installTooltip } from "page/ui/tooltip.js";

const THEME_KEY = "memprof-theme";

/**
 * Returns the element that the content goes into.
 * @param {string} title
 * @param {Child} subtitle
 * @param {HTMLElement | null} navigation
 */
export function showShell(title, subtitle, navigation) {
  const prefersDark = matchMedia("(prefers-color-scheme: dark)").matches;
  const theme = withStorage((storage) => storage.getItem(THEME_KEY));
  document.documentElement.dataset.theme = theme ?? (prefersDark ? "dark" : "light");
  document.title = `memprof: ${title}`;

  const main = html("main");
  const header = html(
    "header",
    {},
    html("div", { class: "brand" }, "memprof"),
    html("div", {}, html("h1", {}, title), html("p", { class: "note" }, subtitle)),
    html("button", { onclick: switchTheme }, "Light / dark"),
  );
  document.getElementById("not-drawn")?.remove();
  document.body.append(header, html("div", { class: "body" }, navigation, main));
  installTooltip();
  return main;
}

function switchTheme() {
  const root = document.documentElement;
  const theme = root.dataset.theme === "dark" ? "light" : "dark";
  root.dataset.theme = theme;
  withStorage((storage) => storage.setItem(THEME_KEY, theme));
}

/**
 * @template Result
 * @param {(storage: Storage) => Result} use
 */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    // A browser may give a local file no storage. The theme then follows the system's.
    return null;
  }
}

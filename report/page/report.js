// The page of `memreport --html`. It shows one view at a time: the one that the address names.

/** @import { Selection } from "page/model/selection.js" */
/** @import { Child } from "page/ui/dom.js" */
import { addressOf, currentAddress, rememberScroll } from "page/model/address.js";
import { data } from "page/model/data.js";
import { selectionOf } from "page/model/selection.js";
import { html, refill } from "page/ui/dom.js";
import { count } from "page/ui/format.js";
import { showShell } from "page/ui/shell.js";
import { hideTip } from "page/ui/tooltip.js";
import { cacheLinesView } from "page/views/cache-lines.js";
import { diffView } from "page/views/diff.js";
import { findingView } from "page/views/finding.js";
import { flamesView } from "page/views/flames.js";
import { heapView } from "page/views/heap.js";
import { kernelView } from "page/views/kernel.js";
import { methodView } from "page/views/method.js";
import { missingView } from "page/views/missing.js";
import { nodesView } from "page/views/nodes.js";
import { objectView } from "page/views/object.js";
import { objectsView } from "page/views/objects.js";
import { overviewView } from "page/views/overview.js";
import { rankView, ranksView } from "page/views/ranks.js";
import { lineView, sourceView } from "page/views/source.js";
import { threadView, threadsView } from "page/views/threads.js";
import { tieringView } from "page/views/tiering.js";

/**
 * An entry of the menu. Its items, if it has any, are at `prefix-key`.
 * @typedef {object} Section
 * @property {string} path
 * @property {string} title
 * @property {(selection: Selection) => Child} view
 * @property {number} [size]
 * @property {{ prefix: string, view: (selection: Selection, key: string) => Child }} [item]
 */

const { diff, tiering, job } = data;

/**
 * The first is what the page opens with, so the answer to an option's question is first.
 * @type {(Section | null)[]}
 */
const possibleSections = [
  diff && { path: "diff", title: "Change", view: (selection) => diffView(selection, diff) },
  tiering && { path: "tiering", title: "Slow tier", view: () => tieringView(tiering) },
  {
    path: "findings",
    title: "Verdict",
    view: overviewView,
    item: { prefix: "finding", view: findingView },
  },
  {
    path: "objects",
    title: "Objects",
    view: objectsView,
    size: data.object_count,
    item: { prefix: "object", view: objectView },
  },
  { path: "source", title: "Source", view: sourceView, item: { prefix: "source", view: lineView } },
  data.cache_line_count > 0
    ? {
        path: "cache-lines",
        title: "Cache lines",
        view: cacheLinesView,
        size: data.cache_line_count,
      }
    : null,
  {
    path: "threads",
    title: "Threads",
    view: threadsView,
    item: { prefix: "thread", view: threadView },
  },
  job && {
    path: "ranks",
    title: "Ranks",
    view: (selection) => ranksView(selection, job),
    size: job.ranks.length,
    item: { prefix: "rank", view: (selection, key) => rankView(selection, job, key) },
  },
  { path: "nodes", title: "Nodes", view: nodesView },
  { path: "flames", title: "Flame graphs", view: flamesView },
  { path: "heap", title: "Heap", view: heapView },
  { path: "kernel", title: "Faults and moves", view: kernelView },
  { path: "method", title: "Method", view: methodView },
];
const sections = possibleSections.filter((section) => section !== null);

const menu = html("nav", { "aria-label": "Views" });
const main = showShell(data.run.title, subtitle(), menu);
/** @type {string | null} */
let pathInView = null;
let queryInView = "";

function subtitle() {
  const { filter, is_complete: isComplete, headline } = data.run;
  return [
    filter.length > 0 && html("span", { class: "tag alert" }, "filtered"),
    !isComplete && html("span", { class: "tag alert" }, "incomplete"),
    headline,
  ];
}

/**
 * @param {string} path
 * @param {Selection} selection
 */
function viewAt(path, selection) {
  for (const section of sections) {
    const { item } = section;
    if (section.path === path) return { section, content: section.view(selection) };
    if (item && path.startsWith(`${item.prefix}-`)) {
      return { section, content: item.view(selection, path.slice(item.prefix.length + 1)) };
    }
  }
  return { section: null, content: missingView("view", path, sections[0].path) };
}

/** @param {Section | null} current */
function fillMenu(current) {
  const entries = sections.map((section) => {
    const attributes = {
      href: addressOf(section.path),
      "aria-current": section === current ? "page" : null,
    };
    const size = section.size !== undefined && html("span", { class: "size" }, count(section.size));
    return html("a", attributes, section.title, size);
  });
  refill(menu, entries);
}

function show() {
  const address = currentAddress();
  const path = address.path || sections[0].path;
  const scrolled = scrollY;
  const { section, content } = viewAt(path, selectionOf(address.parameters));
  hideTip();
  fillMenu(section);
  refill(main, content);

  // A change of the selection leaves the reader where they were.
  const query = address.parameters.toString();
  const isSameView = path === pathInView && query !== queryInView;
  pathInView = path;
  queryInView = query;
  if (isSameView) {
    scrollTo(0, scrolled);
    return;
  }
  main.tabIndex = -1;
  main.focus({ preventScroll: true });
  scrollTo(0, history.state?.scrollY ?? 0);
}

/** @param {MouseEvent} event */
function beforeFollowingLink({ target }) {
  const anchor = target instanceof Element ? target.closest("a") : null;
  if (!anchor) return;
  if (anchor.hash !== location.hash) {
    rememberScroll();
    return;
  }
  // The browser would do nothing for a link to the view that is open already.
  history.replaceState(null, "");
  show();
}

history.scrollRestoration = "manual";
addEventListener("click", beforeFollowingLink);
addEventListener("hashchange", show);
show();

// The cache lines that threads fight over.

import { data, findings } from "page/model/data.js";
import { findingCard } from "page/parts/finding.js";
import { cacheLineCard } from "page/parts/layout.js";
import { html } from "page/ui/dom.js";
import { counted } from "page/ui/format.js";
import { note } from "page/ui/widgets.js";

export function cacheLinesView() {
  const leftOut = data.cache_line_count - data.cache_lines.length;
  return [
    html("h2", {}, "Contended cache lines, the busiest first"),
    note(
      "In false sharing, threads use different bytes of one line, and in true sharing the same. ",
      "A handover is two samples in a row by threads on different CPUs.",
    ),
    findings
      .filter(({ pattern }) => pattern.endsWith("-sharing"))
      .map((finding) => findingCard(finding)),
    data.cache_lines.map(cacheLineCard),
    leftOut > 0 && note(`memreport --json has ${counted(leftOut, "more line")}.`),
  ];
}

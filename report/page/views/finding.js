// One finding in full: what was found, what to do, and the code that it is about.

/** @import { Selection } from "page/model/selection.js" */
/** @import { FindingPhase } from "page/types.js" */
import { data, findings, objects } from "page/model/data.js";
import { samples, wholeRun } from "page/model/selection.js";
import { BY_LINE, BY_THREAD, breakdown } from "page/parts/breakdowns.js";
import { adviceList, findingCard } from "page/parts/finding.js";
import { link, quotedLine } from "page/parts/links.js";
import { objectTable } from "page/parts/object-table.js";
import { excerpt } from "page/parts/source.js";
import { NO_SELECTION } from "page/parts/timeline.js";
import { html } from "page/ui/dom.js";
import { capitalised, count, counted } from "page/ui/format.js";
import { card, columns, definitions, folded, note } from "page/ui/widgets.js";
import { missingView } from "page/views/missing.js";

const LINES_SHOWN = 3;

/**
 * A finding is of the whole run, whatever is selected.
 * @param {Selection} _selection
 * @param {string} key
 */
export function findingView(_selection, key) {
  const finding = findings.find(({ number }) => String(number) === key);
  if (!finding) return missingView("finding", key, "findings");

  const run = wholeRun(finding.is_predicted);
  const own = finding.objects.map((position) => objects[position]);
  const positions = new Set(finding.objects);
  const ids = run.ids.filter((id) => positions.has(samples.objects[id] ?? -1));
  const sites = new Set(own.flatMap(({ site }) => site ?? []));
  const leftOut = finding.object_count - own.length;
  return [
    html("h2", {}, `Finding ${finding.number} of ${count(data.finding_count)}`),
    findingCard(finding, { isLinked: false }),
    columns(
      card(
        "What to do",
        adviceList(finding) || html("p", {}, finding.remedy),
        finding.outlook && html("p", {}, finding.outlook),
        finding.gain && note(finding.gain.basis),
      ),
      card(
        "What was found",
        html("p", {}, finding.text),
        definitions({
          Evidence: finding.evidence,
          "Holds in": folded(finding.phases.map(phaseLink), LINES_SHOWN),
          Assumes: finding.is_predicted && data.verdict.assumption,
        }),
      ),
    ),
    finding.key_line &&
      card(
        "The code",
        excerpt(run, finding.key_line.frame, capitalised(finding.key_line.role)),
        definitions({
          "First touched at": folded(finding.first_touched_at.map(quotedLine), LINES_SHOWN),
          "Allocated at": folded([...sites].map(quotedLine), LINES_SHOWN),
        }),
      ),
    own.length > 0 && [
      card(
        capitalised(counted(finding.object_count, "object")),
        objectTable(run, own, { shown: 8 }),
        leftOut > 0 &&
          note(`memreport --json has the ${count(leftOut)} that are not on this page.`),
      ),
      card("Used at", breakdown(run, ids, BY_LINE)),
      card("Used by", breakdown(run, ids, BY_THREAD)),
    ],
  ];
}

/** @param {FindingPhase} phase */
function phaseLink({ name, position }) {
  return position === null ? name : link("objects", name, { ...NO_SELECTION, phase: position });
}

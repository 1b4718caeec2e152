// How the run was measured, and what the page's words mean.

import { data } from "page/model/data.js";
import { PLACES } from "page/model/places.js";
import { html } from "page/ui/dom.js";
import { capitalised } from "page/ui/format.js";
import { card, definitions, warnings, withCode } from "page/ui/widgets.js";

const WORDS = {
  Node: "A group of CPUs with the memory nearest to them, or memory alone.",
  Sample: "One look at a running thread, with the address that it was reading or writing.",
  Object: "A variable, a mapping, or all the blocks that one call stack allocates.",
  "First touch":
    "The first access to a page. Linux puts the page on the node of the thread that makes it.",
  Phase:
    "A part of the run with one set of working threads and one kind of work. It may come round many times.",
  Stalled: "The time in which a timer caught threads waiting for memory that was not local.",
  "Likely cached":
    "Small or hot enough to stay in a cache. A timer cannot see a hit, so this is reasoned.",
  Plan: "A file that says on which nodes a later run is to put its objects and threads.",
};

export function methodView() {
  const { run, verdict } = data;
  const notes = [...run.method, run.resident, verdict.assumption].filter((text) => text !== null);
  const places = PLACES.map(({ name, meaning }) => [capitalised(name), `${capitalised(meaning)}.`]);
  return [
    html("h2", {}, "How this was measured"),
    warnings(run.is_complete ? "Warnings" : "This recording is incomplete", run.warnings),
    card(
      null,
      html(
        "ul",
        {},
        notes.map((text) => html("li", {}, withCode(text))),
      ),
    ),
    card("Words", definitions(WORDS)),
    card("Where an access's memory was", definitions(Object.fromEntries(places))),
  ];
}

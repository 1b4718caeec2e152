// The machine's traffic as it is, beside what is predicted under the plan or with the fixes.

/** @import { MachineData, TrafficData } from "page/types.js" */
/** @import { Child } from "page/ui/dom.js" */
import { data } from "page/model/data.js";
import { PLACES } from "page/model/places.js";
import { machinePicture, placeOfRoute } from "page/parts/machine.js";
import { placeLegend } from "page/parts/places.js";
import { html, refill } from "page/ui/dom.js";
import { count, percent } from "page/ui/format.js";
import { card, note, predictedTag, switcher } from "page/ui/widgets.js";

const PLAN = ["With no change to the program, by ", html("code", {}, data.verdict.plan_command)];
const FIXES = "This follows all the advice on placement.";
const NO_PLAN = "A plan cannot do this: it takes the advice below.";

/** @typedef {{ text: string, traffic: TrafficData, remark: Child }} State */

/** @param {MachineData} machine */
export function machineCard(machine) {
  const { now, advised, planned, host_count: hostCount } = machine;
  if (now.routes.length === 0) {
    const why = note("No sampled access to memory has both its nodes known.");
    return card("The machine", machinePicture(machine, now), why);
  }

  /** @type {State[]} */
  const futures = [];
  if (planned) futures.push({ text: "Under the plan", traffic: planned, remark: PLAN });
  if (advised)
    futures.push({ text: "With the fixes", traffic: advised, remark: planned ? FIXES : NO_PLAN });
  const future = html("figure");
  /** @param {State} state */
  const showFuture = (state) =>
    refill(future, picture(machine, state, ["Predicted. ", state.remark]));
  const buttons = futures.length > 0 && switcher(futures, showFuture);

  const present = picture(
    machine,
    { text: "Now", traffic: now },
    "A band's width is its share of the accesses.",
  );
  const title = data.predicted ? `${machine.nodes.length} imagined nodes` : "The machine";
  const heading = html("h3", { class: "grow" }, title, " ", data.predicted && predictedTag());
  return html(
    "section",
    { id: "machine", class: "card" },
    html("div", { class: "controls" }, heading, futures.length > 1 && buttons),
    html(
      "div",
      { class: "pictures" },
      html("figure", {}, present, routeLegend(machine)),
      buttons && future,
    ),
    hostCount > 1 && note(`The traffic of ${count(hostCount)} hosts is laid over one machine.`),
  );
}

/**
 * @param {MachineData} machine
 * @param {Omit<State, "remark">} state
 * @param {Child} remark
 */
function picture(machine, { text, traffic }, remark) {
  const share = html("span", {}, `${percent(traffic.non_local)} not local`);
  return [html("figcaption", {}, text, share), machinePicture(machine, traffic), note(remark)];
}

/** @param {MachineData} machine */
function routeLegend({ nodes, now, advised, planned }) {
  const routes = [now, advised, planned].flatMap((traffic) => traffic?.routes ?? []);
  const used = routes.map(({ to, is_local: isLocal }) =>
    placeOfRoute(
      nodes.find(({ id }) => id === to),
      isLocal,
    ),
  );
  return placeLegend(PLACES.map(({ name }) => used.filter((place) => place === name).length));
}

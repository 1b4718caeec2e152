// Draws the machine: each socket with its nodes, their CPUs above and their memory below, and bands
// for the traffic between those.

/** @import { MachineData, NodeData, RouteData, TrafficData } from "page/types.js" */
import { html, svg } from "page/ui/dom.js";
import { bytes, counted, percent } from "page/ui/format.js";

/** The busiest node's bands take this share of its column. */
const FULLEST = 0.8;
/** A thinner band could not be seen. It is a share of a column. */
const THINNEST = 0.006;

const MEMORY_NAMES = new Map([
  ["dram", "DRAM"],
  ["cxl", "CXL"],
  ["pmem", "PMEM"],
  ["hbm", "HBM"],
  ["memory-only", "Memory"],
]);

/**
 * Says what a node's memory is, and its tier if the machine has several.
 * @param {NodeData} node
 */
export function memoryName({ memory, tier }) {
  const kind = MEMORY_NAMES.get(memory ?? "") ?? "No memory";
  if (tier === null || tier === 1) return kind;
  return tier === 2 ? `${kind}, slower tier` : `${kind}, ${tier - 1} tiers down`;
}

/**
 * Returns the place of an access that goes to a node.
 * @param {NodeData | undefined} node
 * @param {boolean} isLocal
 */
export function placeOfRoute(node, isLocal) {
  if (isLocal) return "local";
  return node?.memory === "dram" || node?.memory === "hbm" ? "remote" : "tiered";
}

/**
 * @param {RouteData[]} routes
 * @param {"from" | "to"} end
 */
function loads(routes, end) {
  return d3.rollup(
    routes,
    (own) => d3.sum(own, ({ share }) => share),
    (route) => route[end],
  );
}

/**
 * @param {MachineData} machine
 * @param {TrafficData} traffic
 */
export function machinePicture(machine, traffic) {
  const withMemory = machine.nodes.filter(({ memory }) => memory !== null);
  const sockets = d3.groups(
    d3.sort(withMemory, ({ socket }) => socket ?? Infinity),
    ({ socket }) => socket,
  );
  const nodes = sockets.flatMap(([, own]) => own);
  const made = loads(traffic.routes, "from");
  const served = loads(traffic.routes, "to");

  const parts = [];
  for (const [socket, own] of sockets) {
    const place = `grid-column:${nodes.indexOf(own[0]) + 1} / span ${own.length}`;
    const hasCpus = own.some((node) => node.local_memory !== null);
    const unnamed = hasCpus ? "" : "No CPUs";
    const name = socket === null ? unnamed : `Socket ${socket}`;
    parts.push(html("div", { class: "socket", style: place }, name));
  }
  for (const [position, node] of nodes.entries()) {
    const style = `grid-column:${position + 1}`;
    parts.push(cpuBox(machine, node, style, made.get(node.id) ?? 0));
    parts.push(memoryBox(node, style, served.get(node.id) ?? 0));
  }
  const grid = { class: "machine", style: `--nodes:${nodes.length}` };
  return html("div", { class: "scroll" }, html("div", grid, parts, bands(machine, nodes, traffic)));
}

/**
 * The CPUs of a node that has no memory stand with the memory that is local to them.
 * @param {MachineData} machine
 * @param {NodeData} node
 * @param {string} style
 * @param {number} share
 */
function cpuBox(machine, node, style, share) {
  const owners = machine.nodes.filter(({ local_memory: memory }) => memory === node.id);
  if (owners.length === 0) return null;
  const cpuCount = d3.sum(owners, (owner) => owner.cpu_count);
  const tip = cpuCount ? `CPUs ${owners.map(({ cpus }) => cpus).join(",")}` : "Imagined CPUs";
  return html(
    "div",
    {
      class: "unit cpus",
      style,
      "data-tip": `${tip}\nThey make ${percent(share)} of the accesses.`,
    },
    html("strong", {}, `Node ${node.id}`),
    html("span", {}, cpuCount ? counted(cpuCount, "CPU") : "CPUs"),
  );
}

/**
 * @param {NodeData} node
 * @param {string} style
 * @param {number} share
 */
function memoryBox(node, style, share) {
  const size = node.memory_bytes === null ? "" : `, ${bytes(node.memory_bytes)}`;
  const tip = `Node ${node.id}: ${memoryName(node)}${size}\nIt serves ${percent(share)} of the accesses.`;
  const owner = node.local_memory === null ? `Node ${node.id}: ` : "";
  return html(
    "div",
    { class: "unit memory", style, "data-tip": tip },
    html("strong", {}, owner, memoryName(node)),
    html("span", {}, `serves ${percent(share)}`),
  );
}

/**
 * @param {MachineData} machine
 * @param {NodeData[]} nodes These are in the order of the columns.
 * @param {TrafficData} traffic
 */
function bands(machine, nodes, traffic) {
  // Every picture of one machine has one scale, so that they can be compared.
  const all = [machine.now, machine.advised, machine.planned].map((each) => each?.routes ?? []);
  const peaks = all.flatMap((routes) => [
    ...loads(routes, "from").values(),
    ...loads(routes, "to").values(),
  ]);
  const scale = FULLEST / (d3.max(peaks) ?? 1);
  /** @param {number} id */
  const columnOf = (id) => nodes.findIndex((node) => node.id === id);
  const routes = d3.sort(
    traffic.routes,
    ({ from }) => columnOf(from),
    ({ to }) => columnOf(to),
  );

  /**
   * Returns the left edge of each route's band at one of its ends.
   * @param {"from" | "to"} end
   */
  function leftEdges(end) {
    const next = new Map();
    for (const [id, load] of loads(routes, end))
      next.set(id, columnOf(id) + (1 - load * scale) / 2);
    return routes.map((route) => {
      const edge = next.get(route[end]);
      next.set(route[end], edge + route.share * scale);
      return edge;
    });
  }

  const tops = leftEdges("from");
  const bottoms = leftEdges("to");
  const paths = routes.map(({ from, to, share, is_local: isLocal }, position) => {
    const place = placeOfRoute(nodes[columnOf(to)], isLocal);
    return svg("path", {
      d: band(tops[position], bottoms[position], Math.max(THINNEST, share * scale)),
      style: `fill:var(--${place})`,
      "data-tip": `From node ${from} to the memory of node ${to}\n${percent(share)} of the accesses, ${place}`,
    });
  });
  const label = `The traffic between the nodes, of which ${percent(traffic.non_local)} is not local`;
  const viewBox = `0 0 ${nodes.length} 1`;
  return svg(
    "svg",
    { viewBox, preserveAspectRatio: "none", role: "img", "aria-label": label },
    paths,
  );
}

/**
 * @param {number} top
 * @param {number} bottom
 * @param {number} width
 */
function band(top, bottom, width) {
  const down = `M${top} 0C${top} .5 ${bottom} .5 ${bottom} 1`;
  const up = `C${bottom + width} .5 ${top + width} .5 ${top + width} 0`;
  return `${down}h${width}${up}z`;
}

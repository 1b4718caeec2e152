// The views of threads and nodes, and the page that holds every view.
const TIMELINE_OBJECTS = 8;

function threadsView() {
  if (!data.threads.length) return card("No thread was sampled.");
  const rows = data.threads.map((thread) => thread.label);
  const timeline = (title, field, colour, name) => plot({ title, left: 150, rows }, (box) =>
    data.threads.map((thread, row) => thread[field].map((value, bin, all) =>
      value !== null && box(bin / all.length, row / rows.length, 1 / all.length, 0.85 / rows.length, colour(value), name(value)))));
  const uses = new Map();
  for (const row of data.threads.flatMap((thread) => thread.objects)) if (row !== null) uses.set(row, (uses.get(row) ?? 0) + 1);
  const leading = [...uses.keys()].sort((left, right) => uses.get(right) - uses.get(left)).slice(0, TIMELINE_OBJECTS);
  const objectColour = (row) => seriesColour(leading.includes(row) ? leading.indexOf(row) : null);
  const others = uses.size > leading.length ? [[seriesColour(null), "others"]] : [];
  return card(html("div", { class: "columns" },
    html("div", {}, timeline("The node that each thread ran on", "nodes", nodeColour, nodeName),
      legend(data.nodes.filter((node) => node.cpus.length).map((node) => [nodeColour(node.id), nodeName(node.id)]))),
    html("div", {}, timeline("The object that it touched most", "objects", objectColour, (row) => data.objects[row].name),
      legend([...leading.map((row) => [objectColour(row), objectLink(data.objects[row])]), ...others]))),
  data.threadCount > rows.length && note(`These are the busiest of ${count(data.threadCount)} sampled threads.`),
  data.phases.length > 0 && note("Phases: ", data.phases.map((phase) => `${phase.name} from ${seconds(phase.start_ns / 1e9)}`).join("; ")));
}

function matrixTable() {
  const nodes = data.nodes.filter((node) => node.host === data.nodes[0].host);
  const memories = nodes.filter((node) => node.kind !== "none");
  const all = sum(data.matrix.map((cell) => cell.samples));
  const cell = (from) => (to) => {
    const samples = data.matrix.find((each) => each.from === from.id && each.to === to.id)?.samples ?? 0;
    const far = to.kind === "dram" ? "remote" : "tiered";
    const place = from.local_memory === to.id ? "local" : far;
    const style = `background:color-mix(in srgb, var(--${place}) ${6 + (55 * samples) / all}%, transparent)`;
    return html("td", { style, title: `${count(samples)} samples; distance ${from.distances[to.id] ?? "unknown"}` }, percent(samples, all), html("div", { class: "small" }, place));
  };
  const heading = (node) => html("th", {}, `node ${node.id}`, html("div", { class: "small" }, node.kind, node.tier !== null && `, tier ${node.tier}`));
  return html("figure", { class: "scroll" }, html("figcaption", {}, "From each node's CPUs to each node's memory"),
    html("table", { class: "matrix" }, html("tr", {}, html("th"), memories.map(heading)),
      nodes.filter((node) => node.cpus.length).map((from) => html("tr", {}, html("th", {}, `CPUs of node ${from.id}`), memories.map(cell(from))))));
}

function counterChart(counter) {
  const scope = counter.socket === null ? "this program" : `all of socket ${counter.socket}`;
  const title = `${counter.name} each second, ${scope}${counter.scaled ? ", scaled" : ""}`;
  if (counter.rates.every((rate) => rate === null)) return note(`${title}: absent.`);
  return stackedBars({ title, height: 90, left: 100 }, counter.name.endsWith("bytes") ? bytes : count, [[seriesColour(0), counter.rates]]);
}

function nodesView() {
  if (!sum(data.measured.places) && !data.counters.length) return card("No access was sampled.");
  const series = PLACES.map((place, index) => [`var(--${place})`, data.overTime.map((bin) => bin[index])]);
  return card(html("div", { class: "columns" },
    data.matrix.length ? matrixTable() : note("No sampled page's node is known."),
    html("div", {}, stackedBars({ title: "Samples over time", height: 130 }, count, series), placeLegend(data.measured.places)),
    data.latency && latencyCharts(data.latency), data.counters.map(counterChart)),
  !data.latency && note("Latency was not measured."));
}

const detail = html("div", { id: "detail-body", tabindex: -1 });

function showLinkedObject() {
  const object = objectsById.get(location.hash.replace("#object-", ""));
  if (!object) return;
  detail.replaceChildren(detailView(object));
  detail.parentElement.scrollIntoView();
  detail.focus({ preventScroll: true });
}

const sections = [
  data.diff && ["diff", "Change", diffView(data.diff)],
  ["findings", "Findings", findingsView()],
  data.tiering && ["tiering", "Slow tier", tieringView(data.tiering)],
  ["objects", "Objects", objectsView()],
  ["detail", "One object", detail],
  data.cacheLines && ["cache-lines", "Cache lines", sectionView(data.cacheLines)],
  data.ranks && ["ranks", "Ranks", sectionView(data.ranks)],
  ["threads", "Threads", threadsView()],
  ["nodes", "Nodes", nodesView()],
  ["kernel", "Faults and balancing", kernelView()],
  ["flames", "Flame graphs", flamesView(data.flames, "flame-graph")],
  ["heap", "Heap", heapView()],
  ["method", "How this was measured", card(html("ul", {}, data.method.map((text) => html("li", {}, text))))],
];
const firstFinding = [...data.measured.findings, ...(data.predicted?.findings ?? [])].find((finding) => finding.objects.length);
const firstObject = objectsById.get(firstFinding?.objects[0]) ?? data.objects[0];

detail.append(firstObject ? detailView(firstObject) : card("No objects were recorded."));
showPage(sections.filter(Boolean));
addEventListener("hashchange", showLinkedObject);
showLinkedObject();

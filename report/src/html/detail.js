// One object: who touched which part when, where its pages were, and its source lines.
const MAP_COLUMNS = 64;
const MAP_THREADS = 32;

function offsetByTime(maps, colouring) {
  const key = ([, , thread, node]) => (colouring === "node" ? node : thread);
  const colour = colouring === "node" ? nodeColour : seriesColour;
  const name = colouring === "node" ? nodeName : (thread) => data.threads[thread]?.label ?? "other threads";
  const size = maps.dots.length < 400 ? 0.024 : 0.012;
  const chart = plot({ title: "Offset by time", height: 220, yLabel: (up) => bytes(up * maps.blockBytes) }, (box) =>
    maps.dots.map((dot) => box(dot[0] / 1000, (1 - size) * (1 - dot[1] / 1000), size / 2.1, size, colour(key(dot)), null, 0.75)));
  const keys = [...new Set(maps.dots.map(key))].sort((left, right) => left - right).slice(0, 16);
  return [chart, legend(keys.map((each) => [colour(each), name(each)]))];
}

function pageByThread(maps) {
  const threads = [...new Set(maps.dots.map((dot) => dot[2]))].sort((left, right) => left - right).slice(0, MAP_THREADS);
  const columns = Math.max(1, Math.min(MAP_COLUMNS, Math.ceil(maps.blockBytes / 8)));
  const grid = threads.map(() => Array(columns).fill(0));
  for (const [, offset, thread] of maps.dots) {
    if (threads.includes(thread)) grid[threads.indexOf(thread)][Math.floor((offset * columns) / 1000)] += 1;
  }
  const rows = threads.map((thread) => data.threads[thread]?.label ?? "others");
  return heatMap({ title: "Pages by thread", left: 150, rows, xLabel: (across) => bytes(across * maps.blockBytes) }, grid, (row) => seriesColour(threads[row]));
}

function mapsView(object) {
  const maps = object.maps;
  if (!maps) return note(object.samples ? "Only the most costly objects have maps. memreport --object tells any object's story." : "No access to this object was sampled.");
  const scatter = html("div", {}, offsetByTime(maps, "thread"));
  const recolour = (colouring) => scatter.replaceChildren(...offsetByTime(maps, colouring));
  const homes = stackedBars({ title: "Where its sampled pages were", height: 110 }, count, maps.homes.map(([node, bins]) => [nodeColour(node), bins]));
  return [
    html("div", { class: "columns" },
      html("div", {}, scatter, choice("Colour by", [["thread", "thread"], ["node", "the thread's node"]], recolour)),
      html("div", {}, pageByThread(maps), homes, legend(maps.homes.map(([node]) => [nodeColour(node), nodeName(node)]))),
      maps.latency && latencyCharts(maps.latency)),
    maps.blocks > 1 && note(`${count(maps.blocks)} sampled blocks are laid over one another, each stretched to the size of the largest.`),
  ];
}

function detailView(object) {
  const mix = (entries, whole = object.placed) => entries.filter(([, part]) => part).map(([name, part]) => `${percent(part, whole)} ${name}`).join(", ");
  const { latency, levels, predicted, stores } = object;
  const writes = object.write_share === null ? "" : `; ${percent(object.write_share, 1)} writes`;
  const ofAccesses = levels ? ` ${data.accesses}` : "";
  const tags = [object.kind, object.pattern, object.residency, object.false_sharing && "false-sharing"].filter(Boolean);
  return card(
    html("h3", {}, object.name),
    html("p", {}, tags.map((tag) => html("span", { class: "tag" }, tag)), html("span", { class: "faint small" }, `id ${object.id}`)),
    definitions([
      ["Type", [object.type ?? "unknown"]],
      ["Samples", object.placed ? [`${count(object.placed)}${ofAccesses}: ${mix(PLACES.map((place) => [place, object[place]]))}${writes}`] : []],
      ["Predicted", predicted && object.placed ? [`${percent(predicted.remote, object.placed)} remote, ${predicted.pattern}`] : []],
      ["Served by", levels && object.placed ? [`${data.accesses}: ${mix(Object.entries(levels))}; ${count(object.hitm)} HITM, ${count(object.tlb_misses)} TLB misses`] : []],
      ["Latency", latency && [`${data.accesses}: median ${count(latency.p50)} cycles, 90% ${count(latency.p90)}, 99% ${count(latency.p99)}`]],
      ["Stores", stores && [`${count(stores.samples)}: ${mix(Object.entries(stores.levels), stores.samples)}; ${percent(stores.to_far_pages, stores.samples)} to a page that is not local`]],
      ["Allocated", object.bytes === null ? [] : [`${bytes(object.bytes)} in ${count(object.allocations)} ${object.allocations === 1 ? "block" : "blocks"}`]],
      ["Pages", object.resident_by_node === null ? [] : [object.resident_by_node]],
      ["Page faults", object.minor_faults === null ? [] : [`${count(object.minor_faults)} minor, ${count(object.major_faults)} major`]],
      ["Huge pages", object.huge_page_share === null ? [] : [`${percent(object.huge_page_share, 1)} of the bytes that it faulted in`]],
      ["Watched pages moved", object.page_moves && [object.page_moves]],
    ]),
    object.fields && [html("h4", {}, object.fields.title), object.fields.parts.map(partView)],
    mapsView(object),
    definitions([
      ["Accessed at", object.accessedAt.map(([line, samples]) => sourceLine(line, `${percent(samples, object.samples)} `))],
      ["First touched at", object.firstTouchedAt.map((line) => sourceLine(line))],
      ["Allocation stack", folded(object.stack.map((line) => sourceLine(line)), 6)],
    ]));
}

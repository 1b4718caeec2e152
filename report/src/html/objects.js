// Sortable tables of objects.
const placeCounts = (object) => PLACES.map((place) => object[place]);
const LIFETIMES = ["< 1 µs", "< 10 µs", "< 100 µs", "< 1 ms", "< 10 ms", "< 100 ms", "< 1 s", "≥ 1 s"];

// A column has a heading, the value that sorts it, and what its cell shows.
const numberColumn = (heading, value, format = count) => ({ heading, value, cell: (object) => format(value(object)) });
const textColumn = (heading, value) => ({ heading, value, cell: value, style: "left" });
const nameColumn = { heading: "Object", value: (object) => object.name, cell: objectLink, style: "name" };

function shareColumn(heading, part) {
  return { heading, value: (object) => (object.placed ? part(object) / object.placed : null), cell: (object) => percent(part(object), object.placed) };
}

function objectTable(id, columns, objects, pageSize) {
  const state = { column: null, descending: false, search: "", limit: pageSize };
  const body = html("tbody");
  const status = html("span", { class: "faint small", role: "status" });
  const update = (change) => { Object.assign(state, change); render(); };
  const more = html("button", { onclick: () => update({ limit: state.limit * 4 }) }, "Show more");
  const sortBy = (column) => update({ column, descending: state.column === column ? !state.descending : !column.style });
  const headings = columns.map((column) => html("th", { class: column.style ?? null }, html("button", { onclick: () => sortBy(column) }, column.heading)));
  const matches = (object) => [object.name, object.type ?? "", object.id, object.kind, object.pattern, ...object.stack.map((line) => data.lines[line][0])]
    .some((text) => text.toLowerCase().includes(state.search));

  function compare(left, right) {
    const [first, second] = [left, right].map((object) => state.column.value(object) ?? -1);
    return (typeof first === "string" ? first.localeCompare(second) : first - second) * (state.descending ? -1 : 1);
  }

  function render() {
    const rows = objects.filter(matches);
    if (state.column) rows.sort(compare);
    const row = (object) => html("tr", {}, columns.map((column) => html("td", { class: column.style ?? null }, column.cell(object))));
    body.replaceChildren(...rows.slice(0, state.limit).map(row));
    const order = state.descending ? "descending" : "ascending";
    headings.forEach((heading, index) => heading.setAttribute("aria-sort", columns[index] === state.column ? order : "none"));
    status.textContent = `${count(Math.min(rows.length, state.limit))} of ${count(rows.length)}`;
    more.hidden = rows.length <= state.limit;
  }

  render();
  const search = html("input", { type: "search", size: 34, placeholder: "Search names, stacks and patterns", "aria-label": "Search objects",
    oninput: () => update({ search: search.value.trim().toLowerCase() }) });
  return html("div", { id }, html("div", { class: "controls" }, search, status, more),
    html("div", { class: "scroll" }, html("table", {}, html("thead", {}, html("tr", {}, headings)), body)));
}

function objectsView() {
  const most = Math.max(0, ...data.objects.map((object) => object.samples));
  const any = (value) => data.objects.some(value);
  const cost = (value) => (data.costUnit === "cpu-ns" && value !== null ? `${count(value / 1e6)} ms` : count(value));
  const columns = [
    nameColumn,
    textColumn("Kind", (object) => object.kind),
    { heading: "Accesses", value: (object) => object.samples, cell: (object) => placeBar(placeCounts(object), most) },
    numberColumn(data.accesses[0].toUpperCase() + data.accesses.slice(1), (object) => object.placed),
    any((object) => object.stores) && numberColumn("Stores", (object) => object.stores?.samples ?? 0),
    shareColumn("Not local", (object) => object.remote + object.tiered),
    data.predicted && shareColumn("Predicted", (object) => object.predicted.remote),
    any((object) => object.cost) && numberColumn(data.costUnit === "cpu-ns" ? "Stalled, not local" : "Cycles lost", (object) => object.cost, cost),
    any((object) => object.latency) && numberColumn("Median cycles", (object) => object.latency?.p50 ?? null),
    numberColumn("Live bytes", (object) => object.live_bytes, bytes),
    any((object) => object.resident_bytes) && numberColumn("Resident", (object) => object.resident_bytes, bytes),
    any((object) => object.working_set_bytes) && numberColumn("Working set", (object) => object.working_set_bytes, bytes),
    any((object) => object.minor_faults) && numberColumn("Faults", (object) => object.minor_faults + object.major_faults),
    textColumn("Pattern", (object) => object.residency ?? object.pattern),
  ];
  const omitted = data.objectCount - data.objects.length;
  return card(objectTable("object-table", columns.filter(Boolean), data.objects, 15), placeLegend(data.measured.places),
    note("The most costly come first.", data.predicted && " Predicted is the remote share on the imagined nodes.",
      omitted > 0 && ` ${count(omitted)} lesser objects are not on this page; memreport --csv lists them all.`));
}

function heapView() {
  const sites = data.objects.filter((object) => object.kind === "heap" && object.lifetimes).sort((left, right) => right.allocations - left.allocations);
  if (!sites.length) return card("No heap blocks were recorded.");
  const usualLifetime = (object) => (sum(object.lifetimes) ? object.lifetimes.indexOf(Math.max(...object.lifetimes)) : LIFETIMES.length);
  const columns = [
    nameColumn,
    numberColumn("Allocations", (object) => object.allocations),
    numberColumn("Allocated", (object) => object.bytes, bytes),
    numberColumn("At peak", (object) => object.peak_bytes, bytes),
    numberColumn("Never freed", (object) => object.unfreed_bytes, bytes),
    numberColumn("Usual lifetime", usualLifetime, (bucket) => LIFETIMES[bucket] ?? "never freed"),
  ];
  return card(stackedBars({ title: "Live heap bytes", width: 1150, height: 130 }, bytes, [[seriesColour(0), data.heap]]),
    html("h4", {}, "Sites, the busiest first"), objectTable("heap-table", columns, sites, 8));
}

// Page faults, balancing and ranks, whose sentences and tables come ready-made.

// Such a table ends with its name, and ours start with it. A column with no heading is the terminal's chart.
function partView({ text, table }) {
  if (!table) return html("p", {}, text);
  const nameFirst = (cells) => [cells.at(-1), ...cells.slice(0, -1)];
  return table.headings.at(-1) !== "" && plainTable(nameFirst(table.headings), table.rows.map(nameFirst));
}

const sectionView = (section, ...charts) => card(section.parts.map(partView), charts);

function faultCharts({ over_time, latency }) {
  const kinds = [["minor", seriesColour(0)], ["major", seriesColour(1)]];
  const duration = (micros) => (micros < 995 ? `${Number(micros.toPrecision(2))} µs` : `${Number((micros / 1000).toPrecision(2))} ms`);
  const label = (across) => duration((latency[0].from_ns * 2 ** (across * latency.length)) / 1000);
  const histogram = ([kind, colour]) => latency.some((bucket) => bucket[kind]) &&
    stackedBars({ title: `Latency of ${kind} faults, on a log scale`, height: 110, xLabel: label }, count, [[colour, latency.map((bucket) => bucket[kind])]]);
  return html("div", { class: "columns" },
    html("div", {}, stackedBars({ title: "Faults over time", height: 110 }, count, kinds.map(([kind, colour]) => [colour, over_time[kind]])),
      legend(kinds.map(([kind, colour]) => [colour, kind]))),
    latency ? kinds.map(histogram) : note("Record with --faults full to measure their latency."));
}

function kernelView() {
  return data.kernel.map((section, index) => [html("h3", {}, section.title), sectionView(section, index === 0 && data.faults && faultCharts(data.faults))]);
}

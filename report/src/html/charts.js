// The drawings that several views share.
const seriesColour = (index) => (index === null ? "var(--unknown)" : `var(--series${index % 8})`);
const nodeColour = (id) => seriesColour(id === null ? null : Math.max(0, data.nodes.findIndex((node) => node.id === id)));
const nodeName = (id) => (id === null ? "unknown node" : `node ${id}`);
const timeAxis = (fraction) => seconds(fraction * data.seconds);

function legend(entries) {
  return html("div", { class: "legend" }, entries.map(([colour, text]) => html("span", {}, html("i", { style: `background:${colour}` }), text)));
}

const placeLegend = (counts) => legend(PLACES.filter((_, index) => counts[index] > 0).map((place) => [`var(--${place})`, place]));

// `scale` is the total that fills the bar.
function placeBar(counts, scale) {
  const text = PLACES.map((place, index) => `${percent(counts[index], sum(counts))} ${place}`).filter((_, index) => counts[index]).join(", ");
  const part = (place, index) => html("span", { style: `width:${(100 * counts[index]) / (scale || 1)}%;background:var(--${place})` });
  return html("div", { class: "bar", role: "img", title: text, "aria-label": text || "no samples" }, PLACES.map(part));
}

// `draw` gets a function that makes a rectangle from fractions of the plot, counted from its top left.
// The y axis has either a name for each of `rows`, or a label for a fraction of its height.
function plot({ title, width = 560, height = 170, left = 70, xLabel = timeAxis, yLabel, rows, rowHeight = 18 }, draw) {
  const inner = { width: width - left - 24, height: rows ? rows.length * rowHeight : height };
  const [x, y] = [(fraction) => left + fraction * inner.width, (fraction) => 8 + fraction * inner.height];
  const box = (across, down, wide, tall, colour, tip = null, opacity = 1) => {
    const place = { x: x(across), y: y(down), width: wide * inner.width, height: tall * inner.height };
    return svg("rect", { ...place, style: `fill:${colour}`, opacity, "shape-rendering": "crispEdges" }, tip && svg("title", {}, tip));
  };
  const yText = (down, text) => svg("text", { x: left - 6, y: y(down) + 4, "text-anchor": "end" }, text);
  const yAxis = rows
    ? rows.map((text, row) => yText((row + 0.5) / rows.length, text))
    : [0, 0.5, 1].map((up) => [yText(1 - up, yLabel(up)), svg("line", { x1: x(0), x2: x(1), y1: y(1 - up), y2: y(1 - up) })]);
  const xAxis = [0, 0.25, 0.5, 0.75, 1].map((across) => svg("text", { x: x(across), y: y(1) + 16, "text-anchor": "middle" }, xLabel(across)));
  const drawing = svg("svg", { viewBox: `0 0 ${width} ${inner.height + 30}`, role: "img", "aria-label": title }, yAxis, xAxis, draw(box));
  return html("figure", {}, html("figcaption", {}, title), drawing);
}

// Each series is a colour and a value for each bin. A null value leaves a gap.
function stackedBars(options, format, series) {
  const totals = series[0][1].map((_, bin) => sum(series.map(([, values]) => values[bin] ?? 0)));
  const most = Math.max(1, ...totals);
  return plot({ ...options, yLabel: (up) => format(up * most) }, (box) =>
    totals.map((total, bin) => {
      let top = 1;
      return series.filter(([, values]) => values[bin]).map(([colour, values]) => {
        top -= values[bin] / most;
        return box(bin / totals.length, top, 1 / totals.length, values[bin] / most, colour, format(total));
      });
    }));
}

// `grid` has a count for each row and column.
function heatMap(options, grid, colourOfRow) {
  const most = Math.max(1, ...grid.map((row) => Math.max(...row)));
  const cell = (box, row) => (value, column, all) =>
    value > 0 && box(column / all.length, row / grid.length, 1 / all.length, 0.92 / grid.length, colourOfRow(row), `${count(value)} samples`, 0.2 + (0.8 * value) / most);
  return plot(options, (box) => grid.map((values, row) => values.map(cell(box, row))));
}

// `bins` has a row for each power of two of cycles, and a column for each moment.
function latencyCharts(bins) {
  const cycles = (power) => count(2 ** power);
  const used = bins.map((row, power) => [row, power]).filter((_, power) => bins.slice(0, power + 1).some(sum) && bins.slice(power).some(sum)).reverse();
  return [
    stackedBars({ title: "Samples by latency in cycles", xLabel: (across) => cycles(across * bins.length) }, count, [[seriesColour(0), bins.map(sum)]]),
    heatMap({ title: "Latency in cycles over time", rows: used.map(([, power]) => `≥ ${cycles(power)}`) }, used.map(([row]) => row), () => "var(--remote)"),
  ];
}

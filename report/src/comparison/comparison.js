// The page of `memprof compare`.
function timeChart(timed) {
  const most = 1.05 * Math.max(...timed.flatMap((placement) => placement.seconds));
  const options = { title: "Median time, with its 95% interval and each run", width: 1150, left: 200, rowHeight: 30 };
  return plot({ ...options, rows: timed.map((placement) => placement.name), xLabel: (across) => `${(across * most).toFixed(2)} s` }, (box) =>
    timed.map((placement, row) => {
      const mark = (from, to, top, height, colour, tip) => box(from / most, (row + top) / timed.length, (to - from) / most, height / timed.length, colour, tip);
      const differs = placement.ratio < 1 ? "var(--local)" : "var(--remote)";
      return [
        mark(0, placement.median_seconds, 0.1, 0.6, placement.significant ? differs : "var(--unknown)", `${placement.median_seconds.toFixed(3)} s`),
        placement.interval_seconds && mark(...placement.interval_seconds, 0.35, 0.1, "var(--text)"),
        ...placement.seconds.map((time) => mark(time, time + most / 900, 0.72, 0.2, "var(--text)")),
      ];
    }));
}

function comparisonRow({ name, median_seconds, interval_seconds, shares, problem, verdict }) {
  const share = (place) => (shares ? percent(shares[place], 1) : "–");
  return [name, median_seconds === null ? "–" : `${median_seconds.toFixed(3)} s`, interval_seconds?.map((time) => time.toFixed(3)).join(" to ") ?? "–",
    share("remote"), share("tiered"), problem ? "not timed; see below" : verdict];
}

const timedPlacements = data.placements.filter((placement) => placement.seconds.length);
const aboutPlacement = ({ name, description, problem, notes }) => [name, [description, [problem ?? [], notes].flat().map((text) => note(text))]];
showPage([
  ["times", "Times", card(
    timedPlacements.length > 0 && timeChart(timedPlacements),
    legend([["var(--local)", "faster"], ["var(--remote)", "slower"], ["var(--unknown)", "the default, or not told apart from it"]]),
    plainTable(["Placement", "Median", "95% interval", "Remote", "Tiered", "Against the default"], data.placements.map(comparisonRow)))],
  ["placements", "Placements", card(definitions(data.placements.map(aboutPlacement)))],
  ["method", "How this was measured", card(data.method)],
]);

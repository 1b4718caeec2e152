// What has changed since another recording, and what would change with less DRAM.

// A frame is as wide as the larger of its two weights, so that what has vanished still shows.
function differentialFlame({ title, unit, stacks }) {
  const [names, nodes, children] = [["all"], [[0, 0, 0, 0]], new Map()];
  for (const [path, [before, after]] of stacks) {
    const add = (index) => { nodes[index][2] += Math.max(before, after); nodes[index][3] += after - before; return index; };
    path.reduce((parent, name) => {
      const key = `${parent};${name}`;
      if (!children.has(key)) children.set(key, nodes.push([parent, names.push(name) - 1, 0, 0]) - 1);
      return add(children.get(key));
    }, add(0));
  }
  return { name: "diff", title: `Change in: ${title}`, unit, names, nodes };
}

function diffView({ headline, warnings, objects }) {
  const both = (change, text) => {
    const [before, after] = [change.before, change.after].map((side) => (side ? text(side) : "–"));
    return before === after ? after : `${before} → ${after}`;
  };
  const notLocal = (side) => percent(side.remote + side.tiered, side.local + side.remote + side.tiered);
  const row = (change) => {
    const [object, share] = [objectsById.get(change.after?.id), both(change, notLocal)];
    const size = both(change, (side) => bytes(side.bytes));
    return [object ? objectLink(object) : change.name, change.significant ? html("strong", {}, share) : share,
      both(change, (side) => count(side.samples)), change.bytes_changed ? html("strong", {}, size) : size, both(change, (side) => side.pattern)];
  };
  return [
    card(html("p", {}, headline), warnings.map((warning) => note(warning)),
      plainTable(["Object", "Not local", "Samples", "Bytes", "Pattern"], objects.slice(0, 20).map(row)),
      note("The greatest changes come first. A bold share moved by more than sampling explains, and bold bytes by more than a tenth.")),
    flamesView([differentialFlame(data.diff)], "diff-graph", "Orange grew and blue shrank. The earlier run is scaled to the same number of samples. "),
  ];
}

function tieringView({ points, caveat }) {
  const label = (across) => bytes(points[Math.min(points.length - 1, Math.floor(across * points.length))].fast_capacity);
  const chart = (title, answerOf) => plot({ title, width: 1150, height: 160, xLabel: label, yLabel: (up) => percent(up, 1) }, (box) =>
    points.map((point, index) => {
      const { predicted_fast_share: share, slow_bytes: slowBytes, fits = true } = answerOf(point);
      const tip = `${bytes(point.fast_capacity)} of DRAM: ${percent(share, 1)}, with ${bytes(slowBytes)} in the slow tier`;
      return box(index / points.length, 1 - share, 0.9 / points.length, share, fits ? "var(--local)" : "var(--unknown)", tip);
    }));
  return card(chart("Accesses predicted to stay in DRAM, by its capacity", (point) => point),
    points.some((point) => !point.fits) && legend([["var(--unknown)", "what cannot move already needs more than this"]]),
    chart("The same if single pages move", (point) => point.by_page), note(caveat));
}

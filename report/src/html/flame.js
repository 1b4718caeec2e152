// Flame graphs, with callers above callees. Each frame is a button, so the keyboard can zoom too.
const FLAME_ROW = 20;
const NARROWEST_FRAME = 0.002;

function flameTree(flame) {
  const nodes = flame.nodes.map(([parent, name, total, change]) => ({ parent, name: flame.names[name], total, change, children: [] }));
  nodes.forEach((node, index) => {
    node.parent = index === 0 ? null : nodes[node.parent];
    node.parent?.children.push(node);
  });
  for (const node of nodes) node.children.sort((left, right) => right.total - left.total);
  return nodes[0];
}

function frameColour({ name, total, change }) {
  if (change !== undefined) return `hsl(${change > 0 ? 25 : 203} 85% ${94 - (30 * Math.abs(change)) / total}%)`;
  const hash = [...name].reduce((total, character) => (total * 31 + character.codePointAt(0)) % 997, 0);
  return name.startsWith("[") ? "hsl(320 45% 80%)" : `hsl(${22 + (hash % 26)} 85% ${68 + (hash % 11)}%)`;
}

function flamesView(all, id, explanation = "") {
  const flames = all.filter((flame) => flame.nodes[0][2] > 0);
  if (!flames.length) return card("There are no stacks to draw.");
  const graph = html("div", { class: "flame", id });
  const status = html("span", { class: "faint small", role: "status" });
  const search = html("input", { type: "search", placeholder: "Search functions", "aria-label": "Search functions", oninput: () => draw() });
  let flame, root, zoomed;
  const amount = (total) => `${flame.unit === "bytes" ? bytes(total) : `${count(total)} ${flame.unit}`} (${percent(total, root.total)})`;
  const matches = (node) => search.value !== "" && node.name.toLowerCase().includes(search.value.toLowerCase());
  const matched = (node) => (matches(node) ? node.total : sum(node.children.map(matched)));

  function zoom(node) {
    zoomed = node;
    draw().focus({ preventScroll: true });
  }

  // Returns the zoomed frame's button.
  function draw() {
    const buttons = [];
    let rows = 0;
    const add = (node, row, left, width) => {
      rows = Math.max(rows, row + 1);
      const style = `top:${row * FLAME_ROW}px;left:${left * 100}%;width:${width * 100}%;background:${frameColour(node)}`;
      const [title, isNarrow] = [`${node.name}: ${amount(node.total)}${node.change ? `, changed by ${count(node.change)}` : ""}`, width < 0.02];
      const classes = `${matches(node) ? "match" : ""} ${isNarrow ? "narrow" : ""}`;
      buttons.push(html("button", { style, title, "aria-label": title, class: classes, onclick: () => zoom(node) }, isNarrow ? "" : node.name));
    };
    const addTree = (node, row, left) => {
      add(node, row, left, node.total / zoomed.total);
      for (const child of node.children.filter((each) => each.total / zoomed.total >= NARROWEST_FRAME)) {
        addTree(child, row + 1, left);
        left += child.total / zoomed.total;
      }
    };
    const callers = [];
    for (let node = zoomed.parent; node; node = node.parent) callers.unshift(node);
    callers.forEach((node, row) => add(node, row, 0, 1));
    addTree(zoomed, callers.length, 0);
    graph.replaceChildren(...buttons);
    graph.style.height = `${rows * FLAME_ROW}px`;
    status.textContent = search.value ? `Matches: ${amount(matched(root))}` : `${zoomed.name}: ${amount(zoomed.total)}`;
    return buttons[callers.length];
  }

  function show(name) {
    flame = flames.find((each) => each.name === name);
    zoomed = root = flameTree(flame);
    draw();
  }

  show(flames[0].name);
  graph.addEventListener("keydown", (event) => event.key === "Escape" && zoom(root));
  return card(html("div", { class: "controls" }, choice("Show", flames.map((each) => [each.name, each.title]), show), search, status), graph,
    note(explanation, "Choose a frame to zoom in, and a frame above it, or Escape, to zoom out. Names in brackets are objects."));
}

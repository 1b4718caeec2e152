// The findings, measured and predicted.
const objectsById = new Map(data.objects.map((object) => [object.id, object]));
const objectLink = (object) => html("a", { href: `#object-${object.id}`, title: object.name }, object.name);

function sourceLine(number, lead = "") {
  const [label, text] = data.lines[number];
  return html("div", {}, lead, label, text ? [" ", html("code", { class: "faint" }, text)] : null);
}

function findingCard(finding, isPredicted) {
  const links = finding.objects.map((id) => objectsById.get(id)).filter(Boolean).map((object) => html("div", {}, objectLink(object)));
  const lines = (numbers) => folded(numbers.map((number) => sourceLine(number)), 3);
  return html("article", { class: `card finding ${isPredicted ? "predicted" : ""}` },
    html("p", {}, isPredicted && html("span", { class: "tag" }, "predicted"), html("span", { class: "tag" }, finding.pattern), finding.text),
    html("ul", { class: "advice" }, finding.advice.map((advice) => html("li", {}, "→ ", html("strong", {}, advice.text),
      advice.command && html("div", {}, html("code", {}, advice.command))))),
    definitions([
      ["Why it matters", finding.outlook ? [finding.outlook] : []],
      ["Evidence", [finding.evidence]],
      ["Holds in", folded(finding.phases.map((phase) => html("div", {}, phase)), 3)],
      ["Objects", folded(links, 3)],
      ["Allocated at", lines(finding.allocatedAt)],
      ["First touched at", lines(finding.firstTouchedAt)],
      ["Accessed by", finding.accessedBy.length ? [finding.accessedBy.join(", ")] : []],
    ]));
}

function diagnosisView(diagnosis, isPredicted) {
  const cards = diagnosis.findings.map((finding) => findingCard(finding, isPredicted));
  if (diagnosis.shortage) cards.push(card(diagnosis.shortage));
  return cards.length ? cards : card(diagnosis.allClear);
}

function findingsView() {
  const { measured, predicted, warnings } = data;
  return [
    warnings.length > 0 && html("div", { class: "card warning" },
      html("h3", {}, data.complete ? "Warnings" : "This recording is incomplete"),
      html("ul", {}, warnings.map((warning) => html("li", {}, warning)))),
    diagnosisView(measured, false),
    predicted && [html("h2", {}, `Predicted for ${predicted.nodes} nodes, not measured`), note(predicted.assumption), diagnosisView(predicted, true)],
  ];
}

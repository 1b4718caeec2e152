// Follows the links of the page of `examples/time_step.cpp`, whose thirty vectors one thread fills.
import assert from "node:assert/strict";
import {
  changing,
  chart,
  column,
  follow,
  number,
  open,
  openObject,
  percent,
  pointAt,
  text,
} from "../browser.mjs";

export async function theFirstScreenHasTheVerdict(page, { verdict, predicted }) {
  assert.equal(await text(page, "#verdict h2"), verdict.text);
  assert.match(verdict.text, /Placement would matter on 2 nodes \(predicted\)/);
  // A greater cost than placement comes first, if the run has one.
  const figures = await page.locator("#verdict .value").allInnerTexts();
  const shareAt = figures.findIndex((figure) => figure.includes(" → "));
  assert.ok(figures[shareAt].startsWith(`${percent(verdict.non_local_before)} → `), `${figures}`);
  assert.ok(figures[shareAt + 1].includes(percent(verdict.gain.estimate || verdict.gain.at_most)));

  const machine = await text(page, "#machine");
  assert.match(machine, /imagined[^]*Now[^]*Socket 1[^]*Under the plan[^]*Predicted/);
  assert.ok(machine.includes(`${percent(verdict.non_local_before)} not local`));

  const first = page.locator("#ranked article", { hasText: "partitioned" });
  const before = await first.locator(".amount strong").first().innerText();
  assert.equal(before, percent(predicted.findings[0].what_if.non_local_before));
  assert.ok((await first.boundingBox()).y < 800);
}

export async function aFindingLeadsToItsLine(page) {
  await follow(page, page.locator("#ranked article", { hasText: "partitioned" }).locator("h3 a"));
  assert.match(await text(page, "main"), /Have each thread be the first to write its own part/);
  await follow(page, page.locator(".excerpt .where a"));

  const line = page.locator(".whole-file .target");
  assert.match(await line.innerText(), /\.resize\(CELLS\);[^]*first touches Mesh::/);
  const isInView = await line.evaluate((row) => {
    const { left, top } = row.getBoundingClientRect();
    return row.contains(document.elementFromPoint(left + 5, top + 5));
  });
  assert.ok(isInView);
  // No frame is on this line, so it was read from the file.
  assert.match(await text(page, ".whole-file"), /std::vector<Field \*> fields\(\) \{/);
}

export async function theLinesHaveAllTheSamples(page, json) {
  await open(page, "Source");
  const more = page.getByRole("button", { name: "Show more" });
  while (await more.isVisible()) await more.click();
  const samples = (await column(page, "#by-line", "Samples")).map(number);
  assert.equal(
    samples.reduce((sum, count) => sum + count),
    json.samples.attributed,
  );

  await follow(page, page.locator("#by-line td a"));
  assert.ok(number(await text(page, ".whole-file .target td")) >= samples[0]);
  await follow(page, page.locator("#by-thread td a"));
  assert.match(await text(page, "main"), /^Thread \d+[^]*It uses[^]*Mesh::/);
}

export async function linksOpenAndBackReturns(page) {
  await open(page, "Objects");
  await page.getByLabel("Search objects").fill("mesh::mesh");
  const name = (await column(page, "#object-table", "Object"))[1];
  const link = page.locator("#object-table td a", { hasText: name });
  for (let visit = 0; visit < 2; visit += 1) {
    await follow(page, link);
    assert.equal(await text(page, "main h2"), name);
    await changing(page, () => page.goBack());
    assert.equal(await page.getByLabel("Search objects").inputValue(), "mesh::mesh");
  }

  await follow(page, link);
  await page.reload();
  assert.match(
    await text(page, "main"),
    /Peak[^]*Resident[^]*Never freed[^]*same split as the work/,
  );
  // The object's own line links to the view that is open.
  await follow(page, page.locator(".source .target .deeds a"));
  assert.equal(await text(page, "main h2"), name);
  assert.equal(await page.evaluate(() => scrollY), 0);

  for (const absent of ["object-0123456789ab", "finding-99", "source-x", "thread-99", "nowhere"]) {
    await changing(page, () => page.evaluate((hash) => (location.hash = hash), absent));
    assert.match(await text(page, "main h2"), /^There is no such \w+ on this page$/);
  }
}

export async function objectsAreSortedAndSearched(page) {
  await open(page, "Objects");
  for (const direction of [-1, 1]) {
    await page.locator("#object-table").getByRole("button", { name: "Samples" }).click();
    const samples = (await column(page, "#object-table", "Samples")).map(number);
    assert.deepEqual(
      samples,
      samples.toSorted((left, right) => direction * (left - right)),
    );
  }

  // `step` uses the vectors, and is on none of the stacks that allocate them.
  await page.getByLabel("Search objects").fill("step (time_step");
  await page.getByRole("button", { name: "Show more" }).click();
  const names = await column(page, "#object-table", "Object");
  assert.ok(names.filter((name) => name.includes("Mesh::Mesh")).length >= 25, names.join());
  assert.match(
    await text(page, "#object-table"),
    /Search covers .*accessing stacks of all \d+ objects/,
  );
}

export async function flameBoxesLeadToLinesAndObjects(page) {
  await open(page, "Flame graphs");
  await changing(page, () => page.getByLabel("Show").selectOption("peak"));
  const graph = page.locator("#flame-graph");
  const box = graph.getByRole("button", { name: /^step:/ });
  const share = async () => (await box.boundingBox()).width / (await graph.boundingBox()).width;
  assert.ok((await share()) < 0.5);
  await box.press("Enter");
  assert.ok((await share()) > 0.99);
  assert.match(await text(page, ".chosen .target"), /Allocate<double>\(CELLS\)/);
  await page.keyboard.press("Escape");
  assert.ok((await share()) < 0.5);
  await page.getByLabel("Search functions").fill("resize");
  assert.match(await text(page, "p[role=status]"), /^Matches: 27\.\d MiB/);

  await changing(page, () => page.getByLabel("Show").selectOption("accesses"));
  await follow(page, graph.getByRole("button", { name: /^\[.*Mesh::Mesh/ }));
  assert.match(await text(page, "main h2"), /from Mesh::Mesh/);
}

export async function chartsHaveTooltipsAndRoundAxes(page) {
  await openObject(page, "mesh::mesh");
  const map = chart(page, "Pages by thread");
  assert.match(await pointAt(page, map, 0.5, 0.25), /^\d+ time_step, on node 0\noffset /);
  for (const label of await page.locator(".plot .x-labels span").allInnerTexts()) {
    assert.match(label, /^(0|[\d.]*[1-9]0* (m?s|KiB|MiB))$/);
    assert.ok(label.replace(/\D|^[0.]+|0+ /g, "").length <= 2, label);
  }
  await page.getByLabel("Colour by").selectOption("node");
  assert.match(await chart(page, "Offset by time").innerText(), /node 0\s+node 1/);
}

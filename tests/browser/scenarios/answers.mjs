// Checks the pages that answer one question: a diff, a limit on DRAM, a filter, a comparison.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { background, chart, follow, open, pointAt, text } from "../browser.mjs";

export async function aDiffNamesBothRuns(page, { diff }) {
  assert.match(
    await text(page, "main"),
    /Before: serial \(synthetic\)[^]*After: parallel \(synthetic\)/,
  );
  assert.match(await text(page, "#diff-findings"), /make_grid.*\s+partitioned\s+gone/);

  const more = page.getByRole("button", { name: "Show more" });
  while (await more.isVisible()) await more.click();
  assert.ok(diff.objects.length > 20);
  assert.equal(await page.locator("#diff-table tbody tr").count(), diff.objects.length);
}

export async function aDiffsGraphHasEachRunsOwnTotal(page, { diff }) {
  const graph = page.locator("#diff-graph");
  for (const [button, side] of [
    ["After", "after"],
    ["Before", "before"],
  ]) {
    const states = diff.objects.map((object) => object[side]);
    const total = states.reduce((sum, { remote, tiered }) => sum + remote + tiered, 0);
    await page.getByRole("button", { name: button, exact: true }).click();
    const label = await graph.locator("button").first().getAttribute("aria-label");
    assert.ok(
      label.startsWith(`all: ${total.toLocaleString("en")} samples`),
      `${label}, not ${total}`,
    );
  }

  const box = graph.getByRole("button", { name: /^make_grid/ });
  const shrank = await background(box);
  await page.getByLabel("Search functions").fill("make_grid");
  const [red, green, blue] = (await background(box)).match(/\d+/g).map(Number);
  assert.notEqual(await background(box), shrank);
  // Green lies between the other two in every shade of "grew" and of "shrank".
  assert.ok(green < red && green < blue);

  await follow(page, page.locator("#diff-table td a"));
  assert.match(await text(page, "main h2"), /^make_grid/);
}

export async function aLimitOnDramIsAnswered(page) {
  await open(page, "Slow tier");
  assert.match(await text(page, "main h2"), /^With .* of DRAM, \d+% of the accesses are predicted/);
  assert.match(
    await pointAt(page, chart(page, "Accesses predicted"), 1 - 1e-3, 0.5),
    /100% by object/,
  );
}

export async function theFilterIsNamed(page) {
  assert.match(await text(page, "header"), /filtered by --thread=worker-1 --from=0\.5s/);
}

export async function placementsAreCompared(page) {
  assert.match(
    await text(page, "main h2"),
    /^The fastest placement is fast, which takes 4\d\.\d% less time/,
  );
  const inOrder = /same.*no significant difference\s+slow.*more time[^]*<b>broken.*not timed/;
  assert.match(await text(page, "#times"), inOrder);
  assert.match(
    await pointAt(page, chart(page, "The median time"), 0.5, 0.1),
    /^default\nMedian of 10 runs: 1\.045 s/,
  );
}

/** `plan.toml` lies beside the page, and its comments have the planner's own prediction. */
export async function thePictureIsThatOfThePlan(page) {
  const plan = readFileSync(new URL("plan.toml", page.url()), "utf8").replaceAll("\n# ", " ");
  const [, before, after] = plan.match(/(\d+%) not local before, (<?\d+%) after/);
  const captions = await page.locator("#machine figcaption > span").allInnerTexts();
  assert.deepEqual(captions, [`${before} not local`, `${after} not local`]);
}

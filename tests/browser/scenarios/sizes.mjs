// Checks pages that are very large or empty: each list says what it leaves out.
import assert from "node:assert/strict";
import { changing, chart, column, number, open, openObject, text } from "../browser.mjs";

const withCommas = (count) => count.toLocaleString("en");

export async function manyThreadsAreGroupedByNode(page) {
  assert.match(await text(page, "#machine"), /Socket 3[^]*Node 7[^]*CXL/);
  await open(page, "Threads");
  const nodes = chart(page, "The node that each thread ran on");
  const labels = await nodes.locator(".y-labels > span").allInnerTexts();
  const expected = [0, 1, 2, 3, 4, 5, 6, 7].map((node) => `node ${node}: 32 threads`);
  assert.deepEqual(
    labels.map((label) => label.trim()),
    expected,
  );
  assert.match(await text(page, "#thread-table"), /Showing 15 of 256\./);

  await open(page, "Nodes");
  for (let theme = 0; theme < 2; theme += 1) {
    const colours = await page
      .locator("#node-table .swatch")
      .evaluateAll((swatches) => swatches.map((each) => getComputedStyle(each).backgroundColor));
    assert.equal(new Set(colours).size, 9);
    await page.getByRole("button", { name: "Light / dark" }).click();
  }
  assert.doesNotMatch(await text(page, "main"), /tier \d/);
}

export async function estimatesAreMarked(page, json) {
  const [first] = json.objects;
  await openObject(page, first.id);
  const loads = first.samples - first.stores.samples;
  assert.equal(await text(page, ".tile .value"), withCommas(loads));
  assert.match(await text(page, "#timeline"), /~ is estimated from the 100,000 samples/);

  // One line makes all the object's accesses, so its estimates add up to the exact count.
  const [ofLoads] = await column(page, "#by-line", "Loads");
  const [ofStores] = await column(page, "#by-line", "Stores");
  assert.match(ofLoads, /^~/);
  assert.equal(number(ofLoads) + number(ofStores), first.samples);
  assert.ok(Math.abs(number(ofLoads) - loads) < 0.05 * loads);
}

export async function theHeapHasTrueTotals(page, json) {
  const sites = json.objects.filter(
    ({ kind, allocations }) => kind === "heap" && allocations !== null,
  );
  const allocations = sites.reduce((sum, site) => sum + site.allocations, 0);
  assert.ok(sites.length > 20_000, `${sites.length} sites`);
  await open(page, "Heap");
  const totals = await page.locator(".tile .value").allInnerTexts();
  assert.deepEqual(totals.slice(2), [withCommas(allocations), withCommas(sites.length)]);
  assert.match(await text(page, "#heap-table"), new RegExp(`15 of ${withCommas(sites.length)}\\.`));

  const [first, second] = await column(page, "#heap-table", "Object");
  assert.match(first, /heap\.py:3\b/, "the peak");
  assert.match(second, /heap\.py:5\b/, "the leak");
  assert.match(await text(page, "#peak-lines tbody"), /^.*heap\.py:3\b/);
  assert.match(await text(page, "#unfreed-lines tbody"), /^.*heap\.py:5\b/);

  // This is one of the outermost frames of every stack that has it.
  const outer = "Py_BytesMain";
  const under = sites.filter(({ stack }) => stack.some((frame) => frame.function === outer));
  assert.ok(under.filter(({ stack }) => stack.length > 30).length > 1000);
  await page.getByLabel("Search objects").fill(outer);
  const status = await text(page, "#heap-table [role=status]");
  assert.ok(number(status.match(/of ([\d,]+) that match/)[1]) >= under.length, status);
}

export async function aMillionStacksAreCounted(page) {
  await open(page, "Objects");
  assert.match(await text(page, "main"), /1,0\d\d,\d{3} lesser objects are not on this page/);
  await open(page, "Flame graphs");
  await changing(page, () => page.getByLabel("Show").selectOption("allocated"));
  assert.ok((await page.locator("#flame-graph button").count()) > 100);
  assert.match(await text(page, "main"), /Boxes of up to .* are not on this page/);
}

export async function anEmptyPageExplainsItself(page) {
  assert.match(await text(page, "#verdict"), /cannot be judged[^]*too few samples/);
  await open(page, "Threads");
  assert.match(await text(page, "main"), /No thread was sampled/);
  await open(page, "Method");
  assert.match(await text(page, "main"), /allocations only/);
}

// Checks what the page says of who uses what: threads, ranks, fields, and the hardware's samples.
import assert from "node:assert/strict";
import {
  changing,
  chart,
  column,
  follow,
  number,
  open,
  openObject,
  pointAt,
  text,
} from "../browser.mjs";

export async function allFortyEightThreadsAreDrawn(page) {
  await openObject(page, "grid");
  const map = chart(page, "Pages by thread");
  assert.equal(await map.locator(".y-labels a").count(), 48);
  for (const row of [0, 31, 32, 47]) {
    const middle = (row + 0.5) / 48;
    assert.match(
      await pointAt(page, map, middle, middle),
      new RegExp(`worker-${row},[^]*samples: `),
    );
  }
}

/** `report.json` is of the same run, with `--from 0.9s --to 1.1s`. */
export async function draggingSelectsATime(page, json) {
  await open(page, "Objects");
  const timeline = chart(page, "All samples over time");
  await pointAt(page, timeline, 0.25, 0.5);
  await page.mouse.down();
  await pointAt(page, timeline, 0.75, 0.5);
  await changing(page, () => page.mouse.up());
  assert.match(await text(page, "#timeline"), /Selected: [\d.]+ m?s to [\d.]+ m?s/);
  await open(page, "Nodes");
  assert.match(await text(page, "#timeline"), /Selected: /);

  await changing(page, () => page.evaluate(() => (location.hash = "objects?from=0.9&to=1.1")));
  const exact = json.objects.find(({ name }) => name.includes("grid")).samples;
  const [shown] = (await column(page, "#object-table", "Samples")).map(number);
  assert.ok(exact > 1000 && Math.abs(shown - exact) < 0.005 * exact, `${shown} for ${exact}`);

  await changing(page, () => page.getByRole("button", { name: "Whole run" }).click());
  assert.ok(number((await column(page, "#object-table", "Samples"))[0]) > 2 * exact);
}

export async function aPhaseCanBeSelected(page) {
  await open(page, "Threads");
  const busyThreads = async () => {
    const samples = await column(page, "#thread-table", "Samples");
    return samples.filter((cell) => cell !== "0").length;
  };
  await changing(page, () => page.evaluate(() => (location.hash = "threads?from=0&to=0.2")));
  assert.equal(await busyThreads(), 1);

  await pointAt(page, chart(page, "The busiest phase"), 0.9, 0.5);
  await page.mouse.down();
  await changing(page, () => page.mouse.up());
  assert.match(await text(page, "#timeline"), /Selected: the parallel work in [^,]*, with/);
  assert.equal(await busyThreads(), 15);
}

export async function coldObjectsAreFound(page) {
  await openObject(page, "cold");
  assert.match(await text(page, "main"), /^make_archive[^]*large, but hardly used/);
}

export async function falseSharingLeadsToItsFields(page) {
  assert.match(await text(page, "#verdict h2"), /^False sharing is what to fix first/);
  await openObject(page, "false-sharing");
  assert.match(await text(page, "main h2"), /^sums from /);
  assert.match(await text(page, "#cache-line-0"), /of element 0[^]*of element 1/);
  await follow(page, page.locator("#fields td a"));
  assert.match(await text(page, ".whole-file .target"), /count|total|squares/);
}

export async function hardwareTermsAreExplained(page) {
  await openObject(page, "far");
  const loads = await page.locator(".card", { hasText: "Loads in the whole run" }).innerText();
  assert.match(loads, /l1 the first-level cache\s+1,000\s+33%/);
  assert.match(loads, /lfb a line fill buffer[^]*remote_dram another node's DRAM/);
  assert.match(loads, /up to 68 cycles[^]*even a hit in the first-level cache can take tens/);
  assert.match(loads, /HITM\s+0: the line was in another core's cache/);
  const stores = await page.locator(".card", { hasText: "Stores in the whole run" }).innerText();
  assert.match(stores, /l1 the first-level cache\s+1,000\s+100%/);

  // The object is two mappings of different sizes.
  assert.match(await chart(page, "Pages by thread").innerText(), /0%\s+25%\s+50%\s+75%\s+100%/);
  assert.match(
    await text(page, "main"),
    /Loads by latency in cycles[^]*Latency in cycles over time/,
  );
}

export async function ranksAreOnThreadsAndObjects(page) {
  await open(page, "Threads");
  const ranks = new Set(await column(page, "#thread-table", "Rank"));
  assert.deepEqual([...ranks].sort(), ["rank 0", "rank 1", "rank 2", "rank 3"]);

  await open(page, "Ranks");
  const difference = page.locator("#rank-differences tr", { hasText: "make_table" });
  assert.match(await difference.innerText(), /^rank 3[^]*allocates 32\.0 MiB against 4\.0 MiB/);
  await follow(page, difference.locator("a").nth(1));
  const allocated = await column(page, "#by-rank", "Allocated");
  assert.deepEqual(allocated, ["4.0 MiB", "4.0 MiB", "4.0 MiB", "32.0 MiB"]);
  await follow(page, page.locator("#by-rank a", { hasText: "rank 3" }));
  assert.match(await text(page, "main"), /^Rank 3[^]*It uses[^]*make_table/);
}

export async function faultsAreTimed(page) {
  await open(page, "Faults");
  const inOrder =
    /cold-file[^]*Faults over time[^]*Latency of minor faults[^]*Latency of major faults[^]*has one node/;
  assert.match(await text(page, "main"), inOrder);
}

/** The program names one phase, which starts once its arena has been filled. */
export async function aNamedPhaseCanBeSelected(page) {
  await open(page, "Objects");
  const phases = page.getByLabel("Phase", { exact: true });
  await changing(page, () => phases.selectOption({ label: '"serving"' }));
  await page.reload();
  assert.match(await text(page, "#timeline"), /Selected: "serving", with [1-9]/);
  assert.equal(await phases.inputValue(), "named=0");
}

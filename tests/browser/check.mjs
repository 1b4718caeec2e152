// Opens a report in headless Chromium and runs one scenario. Usage: node check.mjs SCENARIO FILE
import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const [scenario, file] = process.argv.slice(2);
const url = pathToFileURL(file).href;
const executablePath = process.env.CHROMIUM ?? execSync("command -v chromium").toString().trim();
const browser = await chromium.launch({ executablePath });
const page = await browser.newPage();

// In every scenario, the page must log no error, open no dialog, and fetch nothing.
const problems = [];
page.on("console", (message) => {
  if (["error", "warning"].includes(message.type())) problems.push(message.text());
});
page.on("pageerror", (error) => problems.push(error.stack));
page.on("dialog", (dialog) => problems.push(`dialog: ${dialog.message()}`));
page.on("request", (request) => {
  if (!request.url().startsWith(url)) problems.push(`request: ${request.url()}`);
});

const text = (selector) => page.locator(selector).innerText();
const column = (number) => page.locator(`#object-table td:nth-child(${number})`).allInnerTexts();

async function shareOfFlameGraph(frame) {
  const part = await frame.boundingBox();
  const whole = await page.locator("#flame-graph").boundingBox();
  return part.width / whole.width;
}

function backgroundColour() {
  return page.locator("body").evaluate((body) => getComputedStyle(body).backgroundColor);
}

const scenarios = {
  async interaction() {
    assert.match(
      await text("#findings"),
      /Predicted for 2 nodes, not measured[^]*partitioned[^]*resize/,
    );

    const heading = page.locator("#object-table").getByRole("button", { name: "Samples" });
    for (const direction of [-1, 1]) {
      await heading.click();
      const samples = (await column(4)).map((cell) => Number(cell.replaceAll(",", "")));
      assert.ok(samples.length > 1);
      assert.deepEqual(
        samples,
        samples.toSorted((left, right) => direction * (left - right)),
      );
    }

    await page.locator("#object-table input").fill("mesh::mesh");
    const names = await column(1);
    assert.ok(names.length > 1);
    for (const name of names) assert.match(name, /^(\S+ from )?Mesh::Mesh/);

    await page.locator("#object-table td a").nth(1).press("Enter");
    await page.locator("#detail h3", { hasText: names[1] }).waitFor();
    await page.reload();
    assert.equal(await text("#detail h3"), names[1], "a link opens its object");
    assert.ok((await page.locator("#detail svg").first().locator("rect").count()) > 5);
    await page.getByLabel("Colour by").selectOption("node");
    assert.match(await text("#detail .legend >> nth=0"), /^node \d/);

    await page.getByLabel("Show").selectOption("peak");
    const frame = page.locator("#flame-graph").getByRole("button", { name: /^step:/ });
    assert.ok((await shareOfFlameGraph(frame)) < 0.5);
    await frame.press("Enter");
    assert.ok((await shareOfFlameGraph(frame)) > 0.99);
    await page.keyboard.press("Escape");
    assert.ok((await shareOfFlameGraph(frame)) < 0.5);
    await page.getByLabel("Search functions").fill("resize");
    assert.match(await text("#flames [role=status]"), /^Matches: 27\.\d MiB/);

    const light = await backgroundColour();
    await page.getByRole("button", { name: "Light / dark" }).click();
    assert.notEqual(await backgroundColour(), light);
  },
  async latency() {
    assert.match(
      await text("#nodes"),
      /Samples by latency in cycles[^]*Latency in cycles over time/,
    );
    assert.match(await text("#detail"), /100% remote_dram[^]*median 597 cycles/);
  },
  async empty() {
    assert.match(
      await text("main"),
      /too few samples[^]*No thread was sampled[^]*allocations only/,
    );
  },
  async million() {
    assert.match(await text("#objects"), /1,04\d,\d{3} lesser objects/);
    await page.getByLabel("Show").selectOption("allocated");
    assert.ok((await page.locator("#flame-graph button").count()) > 100);
  },
  async changes() {
    assert.match(await text("#diff"), /Not local[^]*read_points/);
    assert.ok((await page.locator("#diff-graph button").count()) > 2);
    assert.ok((await page.locator("#tiering rect").count()) > 10);
  },
  async comparison() {
    assert.match(
      await text("#times"),
      /same.*no significant difference\s+slow.*more time\s+<b>broken.*not timed/,
    );
    assert.ok((await page.locator("#times rect").count()) > 30);
  },
  async faults() {
    assert.match(
      await text("#kernel"),
      /cold-file[^]*Faults over time[^]*Latency of minor faults[^]*Latency of major faults[^]*this machine has one node/,
    );
  },
  async ranks() {
    assert.match(await text("#ranks"), /make_table .* allocates 32\.0 MiB against 4\.0 MiB\s+3/);
  },
  async hostile() {
    await page.locator("#object-table td a", { hasText: "onerror" }).click();
    await page
      .locator("#detail h3", { hasText: "<img src=x onerror=alert(1)></script>" })
      .waitFor();
    assert.equal(await page.locator("img").count(), 0);
  },
};

try {
  await page.goto(url);
  assert.deepEqual(problems, []);
  await scenarios[scenario]();
  assert.deepEqual(problems, []);
} finally {
  await browser.close();
}

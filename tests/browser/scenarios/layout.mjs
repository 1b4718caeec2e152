// Visits every view at two widths, and checks that nothing is cut off or covered.
import assert from "node:assert/strict";
import { changing } from "../browser.mjs";

const WIDTHS = [1920, 900];
const ITEMS = ["finding", "object", "source", "thread", "rank"];

/** Runs in the page, and lists what is wrong with the view that is open. */
function findFaults() {
  const faults = [];
  const report = (fault, element) => faults.push(`${fault}: ${element.textContent.slice(0, 60)}`);
  const all = (selector) => [...document.querySelectorAll(selector)];
  const boxOf = (element) => element.getBoundingClientRect();

  const boxes = "html, .scroll, .whole-file, .card, td, th, .y-labels span, .machine .unit";
  for (const element of all(boxes)) {
    if (element.scrollWidth > element.clientWidth + 1) report("cut off", element);
  }
  for (const label of all(".x-labels span")) {
    const next = label.nextElementSibling;
    const limit = next ? boxOf(next).left : boxOf(label.closest(".card")).right;
    if (boxOf(label).right > limit) report("runs over", label);
  }
  const heading = document.querySelector("main h2");
  const { left, top } = boxOf(heading);
  if (!heading.contains(document.elementFromPoint(left + 5, top + 5))) report("covered", heading);
  if (/\b(NaN|undefined|null|Infinity)\b|\[object /.test(document.body.innerText)) {
    report("has a value that is none", heading);
  }
  return faults;
}

export async function everyViewFits(page) {
  const addressesIn = (selector) =>
    page.locator(selector).evaluateAll((links) => links.map((link) => link.hash));
  for (const width of WIDTHS) {
    await page.setViewportSize({ width, height: 1000 });
    assert.deepEqual(await page.evaluate(findFaults), [], `as it opens at ${width}`);

    const addresses = await addressesIn("nav a");
    // The loop also visits the first item of each kind, once some view has led to one.
    for (const address of addresses) {
      await page.evaluate(() => scrollTo(0, document.body.scrollHeight));
      await changing(page, () => page.evaluate((hash) => (location.hash = hash), address));
      assert.deepEqual(await page.evaluate(findFaults), [], `${address} at ${width}`);

      const links = await addressesIn("main a");
      for (const kind of ITEMS) {
        const isOfKind = (link) => link.startsWith(`#${kind}-`);
        if (!addresses.some(isOfKind) && links.some(isOfKind)) addresses.push(links.find(isOfKind));
      }
    }
  }
}

export async function theThemeIsKept(page) {
  const theme = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await theme();
  await page.getByRole("button", { name: "Light / dark" }).click();
  const dark = await theme();
  assert.notEqual(dark, light);
  await page.reload();
  assert.equal(await theme(), dark);
}

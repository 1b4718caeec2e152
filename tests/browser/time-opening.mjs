// Prints the seconds that a page takes to open, and then the most that any of its views takes.
// Usage: node time-opening.mjs FILE
import { changing, openPage, startBrowser } from "./browser.mjs";

/** Returns the seconds until what `act` brings about has been painted. */
async function timed(act) {
  const start = performance.now();
  const page = await act();
  await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))));
  return (performance.now() - start) / 1000;
}

const browser = await startBrowser();
let page;
const opening = await timed(async () => {
  page = (await openPage(browser, process.argv[2])).page;
  return page;
});

const views = [];
for (const hash of await page
  .locator("nav a")
  .evaluateAll((links) => links.map((link) => link.hash))) {
  const visit = () => page.evaluate((wanted) => (location.hash = wanted), hash);
  views.push(await timed(() => changing(page, visit).then(() => page)));
}
console.log(
  `opens in ${opening.toFixed(2)} s; the slowest view takes ${Math.max(...views).toFixed(2)} s`,
);
await browser.close();

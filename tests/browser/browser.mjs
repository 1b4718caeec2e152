// Starts the browser, and has what the scenarios share.
import { execSync } from "node:child_process";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

export function startBrowser() {
  const executablePath = process.env.CHROMIUM ?? execSync("command -v chromium").toString().trim();
  return chromium.launch({ executablePath });
}

/** Returns the page, and a list that gets each error that it logs, each dialog and each request. */
export async function openPage(browser, file) {
  const url = pathToFileURL(file).href;
  const page = await browser.newPage({ viewport: { width: 1400, height: 1000 } });
  const problems = [];
  page.on("console", (message) => {
    if (["error", "warning"].includes(message.type())) problems.push(message.text());
  });
  page.on("pageerror", (error) => problems.push(error.stack));
  page.on("dialog", (dialog) => problems.push(`dialog: ${dialog.message()}`));
  page.on("request", (request) => {
    if (!request.url().startsWith(url)) problems.push(`request: ${request.url()}`);
  });
  await page.goto(url);
  return { page, problems };
}

export const text = (page, selector) => page.locator(selector).first().innerText();
export const number = (cell) => Number(cell.replace(/[~,%]/g, ""));
export const percent = (share) => `${Math.round(100 * share)}%`;

/** Does something that changes the view, and waits until the new one is drawn. */
export async function changing(page, act) {
  const old = await page.locator("main > *").first().elementHandle();
  await act();
  await page.waitForFunction((element) => !element.isConnected, old);
}

export function follow(page, link) {
  return changing(page, () => link.first().click());
}

/** Opens a view by its entry in the menu. */
export function open(page, title) {
  return follow(page, page.locator("nav a", { hasText: title }));
}

/** Opens the most costly object that a search finds. */
export async function openObject(page, wanted) {
  await open(page, "Objects");
  await page.getByLabel("Search objects").fill(wanted);
  await follow(page, page.locator("#object-table td a"));
}

/** Returns the cells of a table's column. */
export async function column(page, table, heading) {
  const headings = await page.locator(`${table} th`).allInnerTexts();
  return page.locator(`${table} td:nth-child(${headings.indexOf(heading) + 1})`).allInnerTexts();
}

export function chart(page, title) {
  return page.locator("figure", { has: page.getByRole("img", { name: title }) }).first();
}

/** Moves the pointer to a place in a chart, given in shares of its plot, and returns the tooltip. */
export async function pointAt(page, figure, across, down) {
  const area = figure.locator(".area");
  await area.scrollIntoViewIfNeeded();
  const box = await area.boundingBox();
  await page.mouse.move(box.x + across * box.width, box.y + down * box.height);
  return page.locator("#tooltip").textContent();
}

export function background(locator) {
  return locator.first().evaluate((element) => getComputedStyle(element).backgroundColor);
}

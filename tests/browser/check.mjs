// Opens a page in headless Chromium, afresh for each of some scenarios.
//
// Usage: node check.mjs FILE SCENARIO...
// A scenario is also given `report.json`, if that lies beside the page.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { openPage, startBrowser } from "./browser.mjs";
import * as answers from "./scenarios/answers.mjs";
import * as layout from "./scenarios/layout.mjs";
import * as leads from "./scenarios/leads.mjs";
import * as sizes from "./scenarios/sizes.mjs";
import * as sources from "./scenarios/sources.mjs";
import * as usage from "./scenarios/usage.mjs";

const scenarios = { ...answers, ...layout, ...leads, ...sizes, ...sources, ...usage };
const [file, ...names] = process.argv.slice(2);
const jsonPath = join(dirname(file), "report.json");
const json = existsSync(jsonPath) ? JSON.parse(readFileSync(jsonPath, "utf8")) : null;

const browser = await startBrowser();
try {
  for (const name of names) {
    console.error(`scenario ${name}`);
    const { page, problems } = await openPage(browser, file);
    try {
      await scenarios[name](page, json);
    } finally {
      // An error in the page explains a failed scenario better than the failure does.
      assert.deepEqual(problems, []);
    }
    await page.close();
  }
} finally {
  await browser.close();
}

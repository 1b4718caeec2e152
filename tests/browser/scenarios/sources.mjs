// Checks what becomes of the program's own text: its names, and its source.
import assert from "node:assert/strict";
import { follow, openObject, text } from "../browser.mjs";

export async function namesStayText(page) {
  await openObject(page, "onerror");
  assert.ok((await text(page, "main h2")).includes("<img src=x onerror=alert(1)></script>"));
  assert.equal(await page.locator("img").count(), 0);
}

async function sourceAroundTheBlock(page) {
  await openObject(page, "main (block.c");
  await follow(page, page.locator(".excerpt .where a"));
  return text(page, ".whole-file");
}

export async function theSourceIsShownAsText(page) {
  const source = await sourceAroundTheBlock(page);
  assert.match(source, /<\/script><img src=x onerror=alert\(1\)>[^]*malloc\(1 << 20\)/);
  assert.equal(await page.locator("img").count(), 0);
}

export async function anEditedFileIsNotShown(page) {
  const source = await sourceAroundTheBlock(page);
  assert.match(source, /malloc\(1 << 20\)[^]*lines that the recording saved/);
  assert.doesNotMatch(source, /onerror/);
}

export async function theSourceIsLeftOut(page) {
  assert.match(await sourceAroundTheBlock(page), /allocates [^]*--no-source/);
}

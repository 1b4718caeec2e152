// The page's one tooltip. An element asks for it with `data-tip`, and a chart by calling `showTip`.

import { html } from "page/ui/dom.js";

/** The tooltip keeps this many pixels from the pointer. */
const GAP = 14;

const tooltip = html("div", { id: "tooltip", role: "tooltip", hidden: "" });

/**
 * @param {string | null} text With none, the tooltip is hidden.
 * @param {MouseEvent} pointer
 */
export function showTip(text, pointer) {
  tooltip.hidden = !text;
  if (!text) return;
  tooltip.textContent = text;
  const { width, height } = tooltip.getBoundingClientRect();
  const left = Math.min(pointer.clientX + GAP, document.documentElement.clientWidth - width - GAP);
  const fitsBelow = pointer.clientY + GAP + height < innerHeight;
  const top = fitsBelow ? pointer.clientY + GAP : pointer.clientY - GAP - height;
  tooltip.style.translate = `${Math.max(0, left)}px ${top}px`;
}

export function hideTip() {
  tooltip.hidden = true;
}

export function installTooltip() {
  document.body.append(tooltip);
  // This runs before a chart's own listener, which may then show another text.
  addEventListener("pointermove", showTipOfElement, { capture: true });
  addEventListener("scroll", hideTip);
}

/** @param {PointerEvent} event */
function showTipOfElement(event) {
  const owner = event.target instanceof Element ? event.target.closest("[data-tip]") : null;
  showTip(owner?.getAttribute("data-tip") ?? null, event);
}

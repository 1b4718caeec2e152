// Collects what a chart draws. All the marks of one colour are one path, so a chart can have a
// hundred thousand. Places and sizes are shares of the plot, counted from its top left.

import { svg } from "page/ui/dom.js";

/** The drawing is this many units wide and high, and is stretched to fit. */
const UNITS = 10000;

/** @param {number} share */
const units = (share) => Math.round(share * UNITS);

export class Marks {
  /**
   * The steps of each path, by its style.
   * @type {Map<string, string[]>}
   */
  #paths = new Map();

  /**
   * @param {string} style
   * @param {string} steps
   */
  #add(style, steps) {
    const path = this.#paths.get(style) ?? [];
    path.push(steps);
    this.#paths.set(style, path);
  }

  /**
   * @param {string} colour
   * @param {{ x: number, y: number, width: number, height: number }} place
   */
  box(colour, { x, y, width, height }, opacity = 1) {
    const style = `fill:${colour};opacity:${opacity.toFixed(1)};shape-rendering:crispEdges`;
    this.#add(
      style,
      `M${units(x)} ${units(y)}H${units(x + width)}V${units(y + height)}H${units(x)}z`,
    );
  }

  /**
   * @param {string} colour
   * @param {number} x
   * @param {number} y
   * @param {number} pixels
   */
  dot(colour, x, y, pixels) {
    const style = `stroke:${colour};stroke-width:${pixels};stroke-linecap:round;opacity:0.8`;
    this.#add(style, `M${units(x)} ${units(y)}h0`);
  }

  /**
   * @param {string} colour
   * @param {[number, number][]} points
   */
  line(colour, points, pixels = 2) {
    const steps = points.map(([x, y]) => `${units(x)} ${units(y)}`).join("L");
    this.#add(`stroke:${colour};stroke-width:${pixels};fill:none`, `M${steps}`);
  }

  /** @param {string} label */
  toSvg(label) {
    const paths = [...this.#paths].map(([style, steps]) =>
      svg("path", { style, d: steps.join("") }),
    );
    const viewBox = `0 0 ${UNITS} ${UNITS}`;
    return svg(
      "svg",
      { viewBox, preserveAspectRatio: "none", role: "img", "aria-label": label },
      paths,
    );
  }
}

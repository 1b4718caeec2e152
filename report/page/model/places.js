// A sample's *place* is where its memory was, seen from its thread.

import { shareOf } from "page/ui/format.js";

/** @typedef {number[]} Places A count of samples for each of `PLACES`. */

export const PLACES = [
  { name: "local", meaning: "in the memory of the thread's own node" },
  { name: "remote", meaning: "in another node's DRAM or cache" },
  { name: "tiered", meaning: "in memory that is not DRAM, such as CXL" },
  {
    name: "cached",
    meaning:
      "in a cache of the thread's own node; a prediction also counts what is likely cached, and threads' own stacks",
  },
  { name: "unknown", meaning: "the node of the page or of the thread is not known" },
].map((place) => ({ ...place, colour: `var(--${place.name})` }));

/** The hardware's stores have this place, and are counted in none of the others. */
export const STORE = PLACES.length;

/** @returns {Places} */
export function noPlaces() {
  return PLACES.map(() => 0);
}

/** @param {number} place */
export function isNotLocal(place) {
  return ["remote", "tiered"].includes(PLACES[place]?.name);
}

/**
 * Returns the share of the samples in memory on a known node that were not on the thread's own.
 * @param {Places} places
 */
export function notLocalShare([local, remote, tiered]) {
  return shareOf(remote + tiered, local + remote + tiered);
}

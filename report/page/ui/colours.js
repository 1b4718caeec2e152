// Colours for things of one kind, such as nodes or threads. No two get the same.

/** The style sheet has this many, which are chosen to be told apart in both themes. */
export const CHOSEN_COLOURS = 10;
/** Turning the hue by this many degrees never comes back to the same one. */
const GOLDEN_ANGLE = 137.508;

/** @param {number} position A negative one stands for the unknown, or for all the others. */
export function seriesColour(position) {
  if (position < 0) return "var(--unknown)";
  if (position < CHOSEN_COLOURS) return `var(--series${position})`;
  const hue = (position * GOLDEN_ANGLE) % 360;
  return `hsl(${hue.toFixed(1)} 55% ${45 + (position % 3) * 10}%)`;
}

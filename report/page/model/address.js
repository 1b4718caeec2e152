// The part of the page's address after `#`, which says what is in view: `#object-1f3a?phase=2`.
// So Back, a reload and a link that is sent to a colleague all give the same view.

/** These parameters say what is selected, and go along from one view to the next. */
const CARRIED = ["from", "to", "phase", "named", "nodes"];

export function currentAddress() {
  const [path, query] = location.hash.slice(1).split("?");
  return { path, parameters: new URLSearchParams(query) };
}

/**
 * Returns the address of a view with today's selection.
 * @param {string} path
 * @param {Record<string, string | number | null>} changes A null removes a parameter.
 */
export function addressOf(path, changes = {}) {
  const carried = [...currentAddress().parameters].filter(([name]) => CARRIED.includes(name));
  const parameters = new URLSearchParams(carried);
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) parameters.delete(name);
    else parameters.set(name, String(value));
  }
  const query = parameters.toString();
  return query ? `#${path}?${query}` : `#${path}`;
}

/** Notes how far the view is scrolled, for when the reader comes Back to it. */
export function rememberScroll() {
  history.replaceState({ scrollY }, "");
}

/** @param {string} address */
export function goTo(address) {
  rememberScroll();
  location.hash = address;
}

/**
 * Stays in this view, with other parameters.
 * @param {Record<string, string | number | null>} changes
 */
export function changeParameters(changes) {
  const { path, parameters } = currentAddress();
  goTo(addressOf(path, { ...Object.fromEntries(parameters), ...changes }));
}

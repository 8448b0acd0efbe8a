// Small settings. Where the browser refuses storage, they last until the page is closed.

/** @typedef {"key" | "model" | "theme"} Name */
/** @typedef {"localStorage" | "sessionStorage"} Place */

/** @type {Map<Name, string>} */
const unstored = new Map();

/**
 * @param {Name} name
 * @param {Place} place
 */
export function storedIn(name, place) {
  try {
    return window[place].getItem(`cairn.${name}`);
  } catch {
    return null;
  }
}

/**
 * @param {Name} name
 * @returns {string} Empty if it is not set.
 */
export function preference(name) {
  return (
    unstored.get(name) ?? storedIn(name, "sessionStorage") ?? storedIn(name, "localStorage") ?? ""
  );
}

/**
 * @param {Name} name
 * @param {string} value
 * @param {Place} place
 */
export function setPreference(name, value, place = "localStorage") {
  unstored.delete(name);
  try {
    sessionStorage.removeItem(`cairn.${name}`);
    localStorage.removeItem(`cairn.${name}`);
    window[place].setItem(`cairn.${name}`, value);
  } catch {
    unstored.set(name, value);
  }
}

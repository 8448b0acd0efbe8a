// Numbers, times and errors as the page words them.

/**
 * @param {number} value
 * @param {number} decimals
 */
export function formatNumber(value, decimals = 0) {
  return value.toLocaleString("en", {
    minimumFractionDigits: decimals,
    maximumFractionDigits: decimals,
  });
}

/**
 * As in "1 token" and "1,024 tokens".
 * @param {number} count
 * @param {string} noun
 */
export function formatCount(count, noun) {
  return `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} bytes */
export function formatBytes(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${formatNumber(bytes / 1024 ** power, power > 0 ? 1 : 0)}\u00a0${units[power]}`;
}

/**
 * @param {number} share From 0 to 1.
 * @param {number} decimals
 */
export function formatPercent(share, decimals = 0) {
  return `${formatNumber(100 * share, decimals)}%`;
}

/**
 * The time of day, with the date if it is not today's.
 * @param {number} milliseconds Since 1970.
 */
export function formatTime(milliseconds) {
  const time = new Date(milliseconds);
  const isToday = time.toDateString() === new Date().toDateString();
  return isToday ? time.toLocaleTimeString() : time.toLocaleString();
}

/**
 * The server words its messages for a log; this makes a sentence of one.
 * @param {string} text
 */
export function sentence(text) {
  return text.charAt(0).toUpperCase() + text.slice(1) + (/[.!?]$/.test(text) ? "" : ".");
}

/** @param {unknown} error */
export function describeError(error) {
  return sentence(error instanceof Error ? error.message : String(error));
}

// Shows times as distances from now.

/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];
const distances = new Intl.RelativeTimeFormat("en");

/** @param {Document} page */
export function showDistances(page) {
  for (const time of page.querySelectorAll("time")) {
    const seconds = (Date.parse(time.dateTime) - Date.now()) / 1000;
    const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? ["second", 1];
    const text = seconds > -60 && seconds < 1 ? "just now" : distances.format(Math.round(seconds / size), unit);
    if (time.textContent !== text && !Number.isNaN(seconds)) time.textContent = text;
  }
}

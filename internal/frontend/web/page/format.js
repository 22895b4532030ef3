// Figures as people read them.

const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const NONE = "–";
export const count = (n) => whole.format(n);
export const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const place = (at) => `(${at})`;

function figure(n) {
  return n >= 1000 ? short.format(n) : String(Number(n.toFixed(n < 10 ? 1 : 0)));
}

export const rate = (perSecond) => `${figure(perSecond)}/s`;

// Each unit in nanoseconds, and the least time for which it is used.
const units = [["d", 86400e9, 2], ["h", 3600e9, 2], ["min", 60e9, 2], ["s", 1e9, 1], ["ms", 1e6, 1], ["µs", 1e3, 0]];

export function duration(nanoseconds) {
  const [name, size] = units.find(([, size, least]) => Math.max(nanoseconds, 0) >= size * least * 0.9995);
  return `${figure(nanoseconds / size)} ${name}`;
}

export const tags = (cell) => Object.entries(cell.tags ?? {}).map(([key, value]) => `${key}=${value}`);

import { h } from "./dom.js";

/** Draws recent values from zero, the newest at the right. */
export function sparkline(values) {
  const top = Math.max(1, ...values);
  const drawn = values.length > 1 ? values : [values[0], values[0]];
  const right = drawn.length - 1;
  const line = drawn.map((value, i) => `${i},${(10 - (9 * value) / top).toFixed(2)}`).join(" ");
  return h("svg", { class: "sparkline", viewBox: `0 0 ${right} 11`, preserveAspectRatio: "none", "aria-hidden": "true" },
    h("polygon", { points: `0,11 ${line} ${right},11` }),
    h("polyline", { points: line }));
}

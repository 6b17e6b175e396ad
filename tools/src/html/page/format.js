// Figures as text, worded as the terminal reports word them.

/** @import { Unit } from "./data.js" */
/** @import { Estimate } from "./sums.js" */

const SCALES = {
  microseconds: { step: 1000, names: ["us", "ms", "s"] },
  bytes: { step: 1024, names: ["B", "KiB", "MiB", "GiB", "TiB"] },
};

/** @param {number} value @param {Unit} unit */
export function quantity(value, unit) {
  if (unit === "blocks") return Math.round(value).toLocaleString("en-US");
  const { step, names } = SCALES[unit];
  let scale = 0;
  for (; value >= step && scale + 1 < names.length; scale++) value /= step;
  const decimals = scale === 0 || value >= 100 ? 0 : value >= 10 ? 1 : 2;
  return `${value.toFixed(decimals)} ${names[scale]}`;
}

/** The 95% margin, as in `±12%`, or nothing for an exact figure. @param {Estimate} figure */
export function margin({ value, variance }) {
  // The small step keeps rounding noise from lifting a whole percentage to the next.
  return variance > 0 ? `±${Math.ceil((196 * Math.sqrt(variance)) / value - 1e-9)}%` : "";
}

/** @param {Estimate} figure @param {Unit} unit */
export function estimate(figure, unit) {
  return `${quantity(figure.value, unit)} ${margin(figure)}`.trimEnd();
}

/** @param {number} part @param {number} whole */
export function percent(part, whole) {
  if (part === 0) return "0%";
  const share = (100 * part) / whole;
  return share < 0.05 ? "<0.1%" : `${share.toFixed(1)}%`;
}

/** A moment, with the digits that tell apart moments `stepUs` apart. @param {number} us @param {number} stepUs */
export function moment(us, stepUs) {
  const decimals = Math.min(3, Math.max(0, Math.ceil(6 - Math.log10(stepUs))));
  return `${(us / 1e6).toFixed(decimals)} s`;
}

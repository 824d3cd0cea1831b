// Numbers, sizes and times as people read them.

export const NOTHING = "–";
const WHOLE = new Intl.NumberFormat("en");
const MOMENT = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "medium" });

export const count = (value) => WHOLE.format(value);

export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

export const byName = new Intl.Collator("en", { numeric: true }).compare;

/** A few names in full, and many by their ends. */
export const names = (all) => (all.length > 4 ? `${all[0]}, ${all[1]} … ${all.at(-1)}` : all.join(", "));

/** JSON on one line, with every digit of a large whole number. */
export function written(value) {
  if (typeof value === "bigint") return String(value);
  if (Array.isArray(value)) return `[${value.map(written).join(", ")}]`;
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  return `{${Object.entries(value).map(([key, part]) => `${JSON.stringify(key)}: ${written(part)}`).join(", ")}}`;
}

export const moment = (instant) => MOMENT.format(new Date(instant));

export const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}${/[.?]$/.test(text) ? "" : "."}`;

/** A metric or measurement to `digits` significant digits. A whole number keeps every digit. */
export function figure(value, digits = 4) {
  if (typeof value === "bigint" || Number.isSafeInteger(value)) return count(value);
  if (typeof value !== "number") return NOTHING;
  const size = Math.abs(value);
  if (size >= 1e9 || (size < 1e-3 && size > 0)) return value.toExponential(digits - 1).replace(/\.?0*e/, "e");
  if (size >= 10 ** (digits - 1)) return count(Math.round(value));
  return value.toPrecision(digits);
}

export function bytes(size) {
  const units = ["B", "kB", "MB", "GB", "TB", "PB"];
  const step = Math.min(Math.floor(Math.log10(Math.max(size, 1) / 0.9995) / 3), units.length - 1);
  return `${Number((size / 1000 ** step).toPrecision(3))} ${units[step]}`;
}

export function duration(seconds) {
  if (seconds < 0.9995) return `${Math.round(Math.max(seconds, 0) * 1000)} ms`;
  if (seconds < 9.95) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  if (whole < 86_400) return `${Math.floor(whole / 3600)} h ${Math.floor(whole / 60) % 60} min`;
  return `${Math.floor(whole / 86_400)} d ${Math.floor(whole / 3600) % 24} h`;
}

export function roughly(seconds) {
  if (seconds < 60) return `${Math.floor(seconds)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 172_800) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86_400)} days`;
}

export function ago(instant, now) {
  const seconds = (now - Date.parse(instant)) / 1000;
  return seconds < 10 ? "just now" : `${roughly(seconds)} ago`;
}

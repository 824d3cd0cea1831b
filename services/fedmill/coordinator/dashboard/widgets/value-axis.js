// Chooses a curve's vertical axis, so that neither rounding noise nor a fall over many powers of ten looks like a cliff.

/** Differences below this share of the values, or beside zero below this size, are those of rounding. */
const NOISE = 1e-12;
const MANY_POWERS = 1e4;

export const isFlat = (low, high) => high / 2 - low / 2 <= (Math.max(-low, high) * NOISE) / 2;

/** The settings of plotly.js's axis for these numbers. */
export function valueAxis(values) {
  const sorted = Float64Array.from(values).sort();
  const [low, median, high] = [sorted[0], sorted[Math.floor((sorted.length - 1) / 2)], sorted.at(-1)];
  const size = Math.max(-low, high);
  if (low <= 0 && high >= 0 && size < NOISE) return { type: "linear", range: [-0.05, 1] };
  if (isFlat(low, high)) return { type: "linear", range: [low - size / 10, high + size / 10] };
  // One tiny value among ordinary ones is best shown at the foot of an ordinary axis.
  if (low > 0 && high / low >= MANY_POWERS && median < high / 100) return { type: "log", autorange: true };
  return { type: "linear", autorange: true };
}

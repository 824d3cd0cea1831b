// Line icons on a grid of 16.

import { h } from "../dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5";
const PATHS = {
  alert: `${RING}M8 4.75v3.75M8 11v.25`,
  check: `${RING}M5.25 8.25l2 2 3.5-4`,
  clock: `${RING}M8 4.5V8l2.25 1.5`,
  contrast: `${RING}v12.5M8 5l3-2.25M8 8.5l5.25-3.75M8 12l6-4.25`,
  download: "M8 2.5v7.5M4.75 7 8 10.25 11.25 7M3 13.25h10",
  left: "M10 3.5 5.5 8l4.5 4.5",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  play: "M5 3.25v9.5L12.5 8z",
  right: "M6 3.5 10.5 8 6 12.5",
  stop: `${RING}M5.75 5.75l4.5 4.5M10.25 5.75l-4.5 4.5`,
  undo: "M5.75 3 2.75 6l3 3M3 6h6.5a3.5 3.5 0 0 1 0 7H7",
  up: "M3.5 10 8 5.5l4.5 4.5",
};

export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": "true" }, h("path", { d: PATHS[name] }));

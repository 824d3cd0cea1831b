// The small pieces that every page is made of.

import { h } from "../dom.js";
import { NOTHING, ago, count, figure, moment } from "../format.js";

const TONES = {
  good: ["finished", "completed", "uploaded", "alive", "active"],
  busy: ["running", "open", "aggregating", "training", "computing"],
  warning: ["paused", "overdue", "rejected", "declined"],
  bad: ["failed", "not responding"],
};
const FIGURES_SHOWN = 3;

export const toneOf = (state) => Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "neutral";

export const badge = (state) => h("span.badge", { class: toneOf(state) }, state);

export const tag = (text) => h("span.tag", null, text);

export const muted = (...text) => h("span.muted", null, text);

export const button = (label, onclick, props) => h("button", { type: "button", onclick, ...props }, label);

export const command = (text) => h("pre.command", null, text);

export const loading = () => h("p.loading", { role: "status" }, "Loading…");

export const empty = (title, ...advice) => h("div.empty", null, h("strong", null, title), advice);

export const heading = (title, summary) => h("div.heading", null, h("h1", null, title), summary && muted(summary));

export const when = (instant, now) =>
  instant ? h("time", { datetime: instant, title: moment(instant) }, ago(instant, now)) : muted("never");

export const card = (title, tools, ...body) =>
  h("section.card", { "aria-label": title },
    h("header", null, h("h2", null, title), h("div.tools", null, tools)),
    body);

export const facts = (pairs) =>
  h("dl.facts", null, pairs.filter(Boolean).map(([term, value]) =>
    h("div", { key: term }, h("dt", null, term), h("dd", null, value))));

/** A bar filled to `value` of `most`, and more faintly to `pending`. */
export function meter(label, value, most, { tone = "busy", pending = 0 } = {}) {
  const share = (part) => `${Math.min(100, (100 * part) / most)}%`;
  return h("div.meter", {
    class: tone,
    role: "progressbar",
    "aria-label": label,
    "aria-valuenow": value,
    "aria-valuemax": most,
    "--filled": share(value),
    "--pending": share(pending),
  });
}

/** The first few of a set of metrics, with all of them in the tooltip. */
export function figures(metrics) {
  const all = Object.entries(metrics ?? {});
  if (!all.length) return muted(NOTHING);
  return h("span.figures", { title: all.map(([name, value]) => `${name}: ${value}`).join("\n") },
    all.slice(0, FIGURES_SHOWN).map(([name, value]) => h("span", null, h("bdi", null, name), " ", figure(value))),
    all.length > FIGURES_SHOWN && muted(`+${count(all.length - FIGURES_SHOWN)}`));
}

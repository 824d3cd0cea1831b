// The small pieces that every page is made of.

import { h } from "../dom.js";
import { NOTHING, ago, count, figure, moment } from "../format.js";

const TONES = {
  good: ["finished", "completed", "uploaded", "sent", "alive", "active"],
  busy: ["running", "open", "aggregating", "training", "computing", "awaited", "busy"],
  warning: ["paused", "overdue", "rejected", "declined", "silent", "withdrawn", "expired", "no answer", "never came"],
  bad: ["failed", "revoked", "not responding"],
};
const FIGURES_SHOWN = 3;
const TAGS_SHOWN = 3;

export const toneOf = (state) => Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "neutral";

export const badge = (state, text = state) => h("span.badge", { class: toneOf(state) }, text);

export const tag = (text) => h("span.tag", null, text);

/** The first few, and the rest on request. */
export const tags = (texts) => [
  texts.slice(0, TAGS_SHOWN).map(tag),
  texts.length > TAGS_SHOWN && h("details", null,
    h("summary.tag", null, `+${count(texts.length - TAGS_SHOWN)} more`),
    texts.slice(TAGS_SHOWN).map(tag)),
];

export const muted = (...text) => h("span.muted", null, text);

export const button = (label, onclick, props) => h("button", { type: "button", onclick, ...props }, label);

/** A list to choose one value from, or `all`. */
export const choice = (label, all, values, chosen, onchoice) =>
  h("select", { "aria-label": label, ".value": chosen ?? "", oninput: ({ target }) => onchoice(target.value) },
    h("option", { key: "", value: "" }, all),
    values.map((value) => h("option", { key: value, value }, value)));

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

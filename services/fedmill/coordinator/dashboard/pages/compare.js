// Several runs side by side: their curves together, and how their specs differ.

import { h } from "../dom.js";
import { NOTHING, byName, count, plural, written } from "../format.js";
import { charts } from "../run/curves.js";
import { best } from "../run/header.js";
import { History } from "../run/history.js";
import { epsilon } from "../run/privacy.js";
import { metricCurves } from "../run/series.js";
import { badge, card, empty, heading, loading, muted } from "../widgets/blocks.js";
import { COLOURS } from "../widgets/curve-chart.js";
import { Pager } from "../widgets/pager.js";
import { table } from "../widgets/table.js";

export const MOST_COMPARED = COLOURS.length;

export class ComparePage {
  section = "runs";
  title = "Compare";
  #histories;
  #pager = new Pager("metrics", 4, ({ name }) => name);

  constructor(app, address) {
    this.app = app;
    this.names = address.list("runs");
    this.#begin();
  }

  async refresh() {
    const same = await Promise.all(this.#histories.map((history) => history.refresh()));
    if (same.includes(false)) this.#begin();
    return !this.#isComplete;
  }

  view() {
    const { names } = this;
    const left = names.length > MOST_COMPARED ? `the first ${MOST_COMPARED} of ` : "";
    const head = h("div.page-head", null,
      heading("Compare", `${left}${plural(names.length, "run")}`),
      h("a", { href: `#/runs?compare=${names.map(encodeURIComponent)}` }, "Choose runs"));
    if (!names.length) return [head, h("div.card", null, empty("No runs are chosen"))];
    if (!this.#isComplete) return [head, loading()];
    const curves = together(this.#histories);
    const shown = this.#pager.pick(curves);
    return [
      head,
      h("div.stack", null,
        card("Runs", null, summary(this.#histories)),
        card("Metrics", this.#pager.search(),
          curves.length ? charts(shown) : empty("No curves yet"),
          this.#pager.controls()),
        card("How the specs differ", null, differences(this.#histories.map(({ run }) => run)))),
    ];
  }

  get #isComplete() {
    return this.#histories.every((history) => history.run && history.complete);
  }

  #begin() {
    this.#histories = this.names.slice(0, MOST_COMPARED).map((name) => new History(this.app.api, name));
  }
}

function summary(histories) {
  const name = (history) =>
    h("span.chooser", null,
      h("i.swatch", { "--colour": COLOURS[histories.indexOf(history)] }),
      h("a.name", { href: `#/runs/${history.run.name}` }, history.run.name));
  const some = (key) => histories.some(({ run }) => run.spec[key]);
  const columns = [
    ["Run", name],
    ["State", ({ run }) => badge(run.state)],
    ["Rounds", ({ run }) => [count(run.completed_rounds), muted(` / ${count(run.total_rounds)}`)]],
    ["Latest", ({ run }) => run.latest ?? NOTHING],
    some("best") && ["Best", (history) => (history.run.spec.best ? best(history) : NOTHING)],
    some("privacy") && ["ε", ({ run }) => epsilon(run.epsilon), "number"],
  ];
  return table(columns, histories, ({ run }) => run.name);
}

/** One curve for each metric, with a line for each run. Rounds that were rolled back are left out. */
function together(histories) {
  const byMetric = new Map();
  histories.forEach((history, place) => {
    for (const { name, source, rounds, lines: [{ values }], branches } of metricCurves(history)) {
      const key = `${source}: ${name}`;
      if (!byMetric.has(key)) byMetric.set(key, { name, source, points: histories.map(() => new Map()) });
      rounds.forEach((round, at) => branches.has(round) || byMetric.get(key).points[place].set(round, values[at]));
    }
  });
  return [...byMetric.values()].map(({ name, source, points }) => {
    const rounds = [...new Set(points.flatMap((ofRun) => [...ofRun.keys()]))].sort((a, b) => a - b);
    const lines = points.map((ofRun, place) =>
      ({ label: histories[place].run.name, values: rounds.map((round) => ofRun.get(round) ?? null) }));
    return { name, source, rounds, lines, branches: new Map() };
  }).filter(({ rounds }) => rounds.length);
}

function differences(runs) {
  const specs = runs.map(({ spec: { name, ...spec } }) => new Map(leaves(spec)));
  const keys = [...new Set(specs.flatMap((spec) => [...spec.keys()]))]
    .filter((key) => specs.some((spec) => spec.get(key) !== specs[0].get(key)))
    .sort(byName);
  if (!keys.length) return empty("They differ only in name");
  const value = (spec, key) => (spec.has(key) ? h("pre.value", null, spec.get(key)) : muted(NOTHING));
  const columns = runs.map(({ name }, place) => [name, (key) => value(specs[place], key), "compared"]);
  return table([["Key", (key) => h("code.wrapped", null, key)], ...columns], keys, (key) => key);
}

/** Each value that is set, as text under a key such as `config.lr`. */
const leaves = (object, prefix = "") =>
  Object.entries(object).flatMap(([key, value]) => {
    if (value === null) return [];
    const isMapping = typeof value === "object" && !Array.isArray(value);
    return isMapping ? leaves(value, `${prefix}${key}.`) : [[`${prefix}${key}`, written(value)]];
  });

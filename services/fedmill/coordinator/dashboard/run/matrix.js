// The cross-site matrix as a heat map: how each model scores on each site's data.

import { h } from "../dom.js";
import { NOTHING, byName, count, figure, plural } from "../format.js";
import { card, empty, muted, tags } from "../widgets/blocks.js";
import { Pager } from "../widgets/pager.js";
import { isFlat } from "../widgets/value-axis.js";

/** Metrics and sites are named by users, and one may be called "constructor". */
const own = (object, key) => (object && Object.hasOwn(object, key) ? object[key] : undefined);

const FAILURES_SHOWN = 3;
const MIXED = "under the scoring site's own local layers";

export class Matrix {
  #matrix = null;
  #revision = null;
  #metric = null;
  #sites = new Pager("sites", 10, (site) => site);
  #models = new Pager("models", 12);
  #ranges = new Map();

  constructor({ app, history, downloads }) {
    Object.assign(this, { app, history, downloads });
  }

  get hasScores() {
    return this.#ranges.size > 0;
  }

  async refresh() {
    const { route, scoresRevision } = this.history;
    if (scoresRevision === this.#revision) return false;
    this.#matrix = await this.app.api.get(`${route}/matrix`);
    this.#ranges = ranges(this.#matrix.rows);
    this.#revision = scoresRevision;
    return false;
  }

  view() {
    const { run, route } = this.history;
    if (!this.#matrix) return null;
    if (!this.hasScores) return card("Cross-site matrix", null, noScores(run));
    const metrics = [...this.#ranges.keys()];
    const metric = [this.#metric, run.spec.best?.metric, metrics[0]].find((name) => this.#ranges.has(name));
    const range = this.#ranges.get(metric);
    const failed = this.#matrix.rows.flatMap((row) => Object.keys(row.failures));
    const listed = run.spec.sites === "*" ? [] : run.spec.sites;
    const known = new Set([...this.#matrix.sites, ...failed]);
    const all = [...[...known].sort(byName), ...listed.filter((site) => !known.has(site))];
    const sites = this.#sites.pick(all);
    const rows = this.#models.pick(this.#matrix.rows);
    const onchange = ({ target }) => (this.#metric = target.value);
    const tools = [
      rows.some((row) => row.trained_by) && h("span.scale", null, h("b"), "trained there"),
      rows.some((row) => Object.values(row.cells).some(({ mixed }) => mixed)) && h("span.scale", null, `* ${MIXED}`),
      h("span.scale", null, score(range.low, range), h("i"), score(range.high, range)),
      h("select", { "aria-label": "Metric", ".value": metric, onchange },
        metrics.map((name) => h("option", { key: name, value: name }, name))),
      this.#sites.search(),
      this.downloads.button("CSV", `${route}/matrix?format=csv`, `${run.name}-matrix.csv`),
    ];
    return card("Cross-site matrix", tools,
      h("div.scroller.heat-map", null, h("table", null,
        h("thead", null, h("tr", null,
          h("th", { scope: "col" }, "Model"),
          sites.map((site) => h("th", { scope: "col", title: site }, site)),
          h("th", { scope: "col", title: "Over the sites that reported it, weighted by examples" }, "mean"))),
        h("tbody", null, rows.map((row) => h("tr", { key: row.model },
          h("th", { scope: "row", title: row.model }, label(row)),
          sites.map((site) => siteCell(row, site, metric, range)),
          meanCell(row, metric, range, all.length)))))),
      rows.flatMap((row) => sites.filter((site) => own(row.failures, site)).map((site) =>
        h("p.footnote.why", null, `${site} could not score ${row.model}: ${row.failures[site]}`))).slice(0, FAILURES_SHOWN),
      h("div.pagers", null, this.#models.controls(), this.#sites.controls()));
  }
}

/** Each metric's lowest and highest value in any cell, so that a colour means the same on every page. */
function ranges(rows) {
  const found = new Map();
  for (const { metrics } of rows.flatMap((row) => Object.values(row.cells))) {
    for (const [name, given] of Object.entries(metrics)) {
      if (given === null) continue;
      const value = Number(given);
      const { low = value, high = value } = found.get(name) ?? {};
      found.set(name, { low: Math.min(low, value), high: Math.max(high, value) });
    }
  }
  return found;
}

function label({ model, aliases, trained_by: site }) {
  return h("span.labelled", null, h("span.name", null, site ?? model), site && muted("local"), tags(aliases));
}

function siteCell(row, site, metric, range) {
  const [report, failure] = [own(row.cells, site), own(row.failures, site)];
  if (failure) return h("td.blank.bad", { title: `${row.model} at ${site}: ${failure}` }, "failed");
  const value = own(report?.metrics, metric);
  const outcome = report
    ? `${value ?? "no value"} on ${plural(report.examples, "example")}`
    : `no report${row.open ? " yet" : ""}`;
  return cell(value, range, {
    title: `${row.model} at ${site}: ${outcome}${report?.mixed ? `, ${MIXED}` : ""}`,
    class: row.trained_by === site ? "home" : report?.mixed && "mixed",
  });
}

function meanCell(row, metric, range, sites) {
  const scores = Object.values(row.cells).filter(({ metrics }) => own(metrics, metric) != null).length;
  const share = scores < sites && h("small", null, ` ${count(scores)} of ${plural(sites, "site")}`);
  return cell(own(row.metrics, metric), range, { class: "overall" }, share);
}

function cell(value, { low, high }, props, note) {
  if (value == null) return h("td.blank", props, NOTHING);
  // Halved first, so that the difference of two enormous values stays finite.
  const heat = isFlat(low, high) ? 0.5 : (Number(value) / 2 - low / 2) / (high / 2 - low / 2);
  return h("td", { ...props, "--heat": heat.toFixed(3) }, score(value, { low, high }), note);
}

/** Shares, such as accuracies, line up with three decimals. */
const score = (value, { low, high }) =>
  (Math.max(-low, high) <= 1 && high - low >= 0.01 ? value.toFixed(3) : figure(value, 3));

function noScores({ spec }) {
  if (spec.evaluate) {
    return empty("No scores yet",
      h("p", null,
        "They come from sites that ask for evaluate tasks, with ",
        h("code", null, 'kinds=("train", "evaluate")'), "."));
  }
  return empty("This run asks for no scores",
    h("p", null, "With ", h("code", null, "evaluate: {cross_site: true}"),
      " in the spec, every site scores the final models on its own data."));
}

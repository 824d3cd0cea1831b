// The cards with the curves of metrics and measurements.

import { h } from "../dom.js";
import { card, command, empty } from "../widgets/blocks.js";
import "../widgets/curve-chart.js";
import { Pager } from "../widgets/pager.js";
import { measurementCurves, metricCurves } from "./series.js";

export class Curves {
  #metrics = new Pager("metrics", 4, ({ name }) => name);
  #measurements = new Pager("measurements", 4, ({ name }) => name);
  #known = {};

  constructor({ history, downloads }) {
    Object.assign(this, { history, downloads });
  }

  metrics() {
    const { run, route } = this.history;
    const { metrics } = this.#curves();
    const shown = this.#metrics.pick(metrics);
    const csv = metrics.length > 0
      && this.downloads.button("CSV", `${route}/metrics?format=csv`, `${run.name}-metrics.csv`);
    return card("Metrics", [this.#metrics.search(), csv],
      metrics.length ? charts(shown) : noMetrics(run),
      this.#metrics.controls());
  }

  measurements() {
    const { measurements } = this.#curves();
    const errors = this.history.rounds.findLast((round) => round.state === "completed")?.measurements.errors ?? [];
    if (!measurements.length && !errors.length) return null;
    const shown = this.#measurements.pick(measurements);
    return card("Measurements", this.#measurements.search(),
      errors.map(([name, error]) => h("p.remark.bad", null, `The measurement ${name} failed: ${error}`)),
      charts(shown),
      this.#measurements.controls());
  }

  #curves() {
    const { roundsRevision, models: { items: models }, run: { latest } } = this.history;
    const known = this.#known;
    if (known.roundsRevision !== roundsRevision || known.models !== models || known.latest !== latest) {
      this.#known = {
        roundsRevision,
        models,
        latest,
        metrics: metricCurves(this.history),
        measurements: measurementCurves(this.history),
      };
    }
    return this.#known;
  }
}

export const charts = (curves) =>
  h("div.charts", null, curves.map((curve) =>
    h("curve-chart", { key: `${curve.source}: ${curve.name}`, ".curve": curve })));

function noMetrics(run) {
  if (!run.completed_rounds) {
    return empty("No curves yet",
      h("p", null, run.ended_at ? "The run completed no round." : "They begin with the first completed round."));
  }
  return empty("The sites send no metrics",
    h("p", null, "Each metric that they pass with an update becomes a curve."),
    command('task.submit(weights, examples=n, metrics={"loss": loss})'));
}

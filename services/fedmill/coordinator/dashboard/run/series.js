// Turns rounds and models into curves. Names come from sites and plugins, so they are only ever keys of Maps.

const MOST_LINES = 8;

const isNumber = (value) => typeof value === "number" || typeof value === "bigint";

/**
 * A round's measurements, less what cannot be drawn. A figure for each site is kept as its spread, and in
 * full only if the sites are few: a thousand rounds of ten thousand sites would not fit otherwise.
 */
export function condense({ errors = {}, ...measurements }) {
  const figures = new Map();
  for (const [name, value] of Object.entries(measurements)) {
    if (isNumber(value)) figures.set(name, value);
    else if (value && typeof value === "object") {
      const parts = Object.entries(value).filter(([, part]) => isNumber(part));
      const inFull = parts.length <= MOST_LINES && new Map(parts);
      if (parts.length) figures.set(name, { spread: spread(parts), parts: inFull });
    }
  }
  return { figures, errors: Object.entries(errors) };
}

function spread(parts) {
  const sorted = Float64Array.from(parts, ([, value]) => Number(value)).sort();
  const middle = (sorted.length - 1) / 2;
  const median = sorted[Math.floor(middle)] / 2 + sorted[Math.ceil(middle)] / 2;
  return new Map([["median", median], ["highest", sorted.at(-1)], ["lowest", sorted[0]]]);
}

/** The reports' metrics, with the one that picks `best` first, then the updates'. */
export function metricCurves(history) {
  const { rounds, models, run } = history;
  const [best, forks] = [run.spec.best?.metric, rolledBack(history)];
  const versions = models.items.filter((model) => !model.site);
  const reported = versions.map((model) => [model.round ?? 0, Object.entries(model.metrics)]);
  const trained = completed(rounds).map((round) => [round.number, Object.entries(round.metrics)]);
  return [
    ...curves("evaluation, from reports", reported, forks).sort((a, b) => (b.name === best) - (a.name === best)),
    ...curves("training, from updates", trained, forks),
  ];
}

/** The privacy spent stays spent, so its curve goes through the rounds that were rolled back too. */
export function measurementCurves(history) {
  const rows = completed(history.rounds).map((round) => [round.number, round.measurements.figures]);
  return curves("", rows, rolledBack(history))
    .map((curve) => (curve.name === "epsilon" ? { ...curve, branches: new Map() } : curve));
}

/** By their rounds: each version's parent, and the versions that `latest` does not descend from. */
function rolledBack(history) {
  const lineage = history.lineage();
  const versions = history.model(history.run.latest) ? history.models.items.filter((model) => !model.site) : [];
  const roundOf = new Map(versions.map(({ name, round }) => [name, round ?? 0]));
  const parents = new Map(versions.map(({ round, parent }) => [round ?? 0, roundOf.get(parent)]));
  return { parents, abandoned: versions.filter(({ name }) => !lineage.has(name)).map(({ round }) => round) };
}

/** Maps each of a curve's abandoned rounds to the round of the point that it hangs from, if there is one. */
function branches(points, { parents, abandoned }) {
  return new Map(abandoned.filter((round) => points.has(round)).map((round) => {
    let from = parents.get(round);
    while (from !== undefined && !points.has(from)) from = parents.get(from);
    return [round, from];
  }));
}

const completed = (rounds) => rounds.filter((round) => round.state === "completed");

function curves(source, rows, forks) {
  const byName = new Map();
  for (const [round, figures] of rows) {
    for (const [name, value] of figures) {
      if (value === null) continue;
      if (!byName.has(name)) byName.set(name, new Map());
      byName.get(name).set(round, value);
    }
  }
  return [...byName].map(([name, points]) =>
    ({ name, source, rounds: [...points.keys()], lines: lines([...points.values()]), branches: branches(points, forks) }));
}

function lines(values) {
  if (values.every(isNumber)) return [{ label: null, values }];
  const labelsOf = (form) => [...new Set(values.flatMap((value) => [...(value[form]?.keys() ?? [])]))];
  const inFull = values.every((value) => value.parts) && labelsOf("parts").length <= MOST_LINES;
  const form = inFull ? "parts" : "spread";
  return labelsOf(form).map((label) => ({ label, values: values.map((value) => value[form]?.get(label) ?? null) }));
}

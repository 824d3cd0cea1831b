// Asks which model to roll back to, and says what that costs.

import { h } from "../dom.js";
import { count, figure, names, plural } from "../format.js";
import { confirm } from "../widgets/confirm.js";
import { epsilon } from "./privacy.js";

/** Resolves to the chosen model's name, or to nothing. */
export async function askRollback(history, targets, proposed) {
  const { name, latest, spec } = history.run;
  const first = targets.find((model) => model.name === proposed) ?? targets[0];
  const answer = await confirm({
    question: `Roll back ${name}?`,
    body: (data) => [
      h("label", null, "Go on from", h("select", { name: "to" }, targets.map((model) =>
        h("option", { value: model.name, selected: model === first }, describe(model, spec.best?.metric))))),
      h("ul.consequences", null,
        consequences(history, data?.get("to") ?? first.name).filter(Boolean).map((text) => h("li", null, text))),
    ],
    no: `Keep ${latest}`,
    yes: "Roll back",
  });
  return answer?.get("to");
}

function consequences(history, to) {
  const { run, rounds } = history;
  const kept = history.lineage(to);
  const lost = [...history.lineage()].filter((name) => !kept.has(name)).reverse();
  const live = rounds.filter((round) => !round.ended_at);
  const updates = live.reduce((sum, round) => sum + round.accepted, 0);
  const left = run.total_rounds - run.completed_rounds;
  return [
    lost.length > 0
      && `The training of ${plural(lost.length, "round")} is lost: ${names(lost)}. The models stay in the inventory.`,
    live.length > 0 && `The round under way fails${updates ? `, with its ${plural(updates, "update")}` : ""}.`,
    `No rounds are given back: ${count(left)} of ${count(run.total_rounds)} ${left === 1 ? "is" : "are"} left.`,
    run.spec.privacy && `The privacy spent stays spent: ε = ${epsilon(run.epsilon ?? 0)}.`,
    "The run stays paused until you resume it.",
  ];
}

function describe({ name, round, metrics }, metric = Object.keys(metrics)[0]) {
  const score = Object.hasOwn(metrics, metric) && `${metric} ${figure(metrics[metric])}`;
  return [name, round ? `round ${round}` : "initial", score].filter(Boolean).join(" · ");
}

// Each kind of event as a sentence. A kind that is not listed is shown with its details as they are.

import { names, plural, written } from "../format.js";

const because = (reason) => (reason ? `: ${reason}` : "");

const SENTENCES = {
  "alias.removed": ({ alias }) => `Alias ${alias} removed`,
  "alias.set": ({ alias, model }) => `Alias ${alias} now names ${model}`,
  "best.changed": ({ model }) => (model ? `${model} is now the best model` : "No model is the best any longer"),
  "change.refused": ({ request, detail }) => `Refused ${request}${because(detail)}`,
  "evaluation.requested": ({ models }) => `Sites asked to score ${models.join(", ")}`,
  "file.stored": ({ name }) => `Side file ${name} stored`,
  "local_model.failed": ({ site, reason }) => `The local model of ${site} could not be built${because(reason)}`,
  "model.added": ({ model, site }) => (site ? `${site} shared its local model` : `Model ${model} added`),
  "model.downloaded": ({ model }) => `The weights of ${model} were downloaded`,
  "model.pruned": ({ model }) => `The weights of ${model} were pruned`,
  "offer.accepted": ({ site, round }) => `${site} made its offer for round ${round}`,
  "offer.withdrawn": ({ site, round, reason }) => `${site} withdrew from round ${round}${because(reason)}`,
  "report.accepted": ({ site, model }) => `${site} reported on ${model}`,
  "report.rejected": ({ site, model, detail }) => `The report of ${site} on ${model} was rejected${because(detail)}`,
  "round.closed": ({ round, accepted }) => `Round ${round} closed with ${plural(accepted, "update")}`,
  "round.completed": ({ round, model }) => `Round ${round} completed${model ? `, making ${model}` : ""}`,
  "round.dropouts": ({ round, phase, sites }) => `Round ${round} left its ${phase} phase without ${names(sites)}`,
  "round.failed": ({ round, reason }) => `Round ${round} failed${because(reason)}`,
  "round.opened": ({ round }) => `Round ${round} opened`,
  "round.overdue": ({ round, phase, accepted }) =>
    `Round ${round} is overdue ${phase ? `in its ${phase} phase` : `with ${plural(accepted, "update")}`}`,
  "round.retried": ({ round, device, reason }) =>
    `Round ${round} is aggregated anew ${device === "cpu" ? "on the CPU" : "in smaller tiles"}${because(reason)}`,
  "run.cancelled": ({ reason }) => `Run cancelled${because(reason)}`,
  "run.changed": ({ changes }) => `Spec changed: ${written(changes)}`,
  "run.created": () => "Run created",
  "run.extended": ({ rounds }) => `Run extended to ${plural(rounds, "round")}`,
  "run.finished": ({ reason }) => `Run finished${because(reason)}`,
  "run.paused": ({ reason }) => `Run paused${because(reason)}`,
  "run.resumed": () => "Run resumed",
  "run.rolled_back": ({ model, previous }) => `Rolled back from ${previous} to ${model}`,
  "run.started": () => "Run started",
  "run.stopped": ({ reason }) => `Training stopped${because(reason)}`,
  "site.declined": ({ site, reason }) => `${site} declined the run${because(reason)}`,
  "site.rejoined": ({ site }) => `${site} takes part again`,
  "sites.removed": ({ count, names }) => `Taken out: ${names.join(", ")}${count > names.length ? " and more" : ""}`,
  "task.failed": ({ site, reason }) => `${site} could not do its task${because(reason)}`,
  "update.accepted": ({ site, round }) => `${site} uploaded its update for round ${round}`,
  "update.rejected": ({ site, detail }) => `The update of ${site} was rejected${because(detail)}`,
  "verification.confirmed": ({ round }) => `Round ${round} was recomputed, and gave the same model`,
  "verification.differs": ({ round }) => `Round ${round} was recomputed, and gave a different model`,
  "verification.failed": ({ round, reason }) => `Round ${round} could not be recomputed${because(reason)}`,
  "verification.requested": ({ round }) => `Round ${round} is to be recomputed`,
};

export const wording = ({ kind, detail }) => SENTENCES[kind]?.(detail) ?? `${kind} ${written(detail)}`;

export function toneOfEvent({ kind }) {
  if (/\.(failed|differs)$/.test(kind)) return "bad";
  if (/\.(rejected|refused|declined|overdue|dropouts|withdrawn|retried|paused|rolled_back|cancelled)$/.test(kind)) return "warning";
  return /\.(completed|finished|confirmed)$/.test(kind) ? "good" : "neutral";
}

// Where each site stands in a round, from its task and the round's absences.

import { h } from "../dom.js";
import { byName, plural, roughly } from "../format.js";
import { badge, figures, meter, muted } from "../widgets/blocks.js";

/** Those that need the operator come first. */
const ORDER = [
  "failed", "revoked", "rejected", "silent", "withdrawn", "declined", "removed", "not enrolled", "no answer", "awaited",
  "training", "computing", "not joined", "never came", "sent", "uploaded",
];
const CAUSES = { not_enrolled: "not enrolled", not_joined: "not joined" };

/** One `{ site, standing, task, reason }` for each site. Of a site's several tasks, its update or the latest tells. */
export function standings(round, tasks, absences) {
  const rows = new Map();
  for (const task of tasks) {
    if (rows.get(task.site)?.task.counted_in) continue;
    rows.set(task.site, { site: task.site, standing: ofTask(round, task), task });
  }
  for (const { site, cause, reason } of absences) {
    const { task } = rows.get(site) ?? {};
    // The two are read one after the other, so a site may have come in between.
    if (task?.counted_in || (task && cause === "not_joined")) continue;
    const standing = cause === "not_joined" && round.state !== "open" ? "never came" : CAUSES[cause] ?? cause;
    rows.set(site, { site, standing, task, reason });
  }
  const rank = ({ standing }) => ORDER.indexOf(standing);
  return [...rows.values()].sort((a, b) => rank(a) - rank(b) || byName(a.site, b.site));
}

/** In a secure round an offer answers the task, and the phases tell the rest. */
function ofTask({ secure, state }, { site, kind, standing, counted_in: counted }) {
  if (standing === "working") return kind === "analyse" ? "computing" : "training";
  if (standing === "unanswered") return "no answer";
  if (standing !== "answered") return standing;
  if (secure?.gone.includes(site)) return "withdrawn";
  if (secure?.awaited.includes(site)) return "awaited";
  if (counted) return "uploaded";
  return state === "open" ? "sent" : "no answer";
}

export function siteRow({ site, standing, task, reason }, round, now, action) {
  const why = reason ?? (task && explanation(standing, task));
  const silence = standing === "silent" && `Silent for ${roughly((now - Date.parse(task.heard_at)) / 1000)}`;
  return h("li.site", { key: site },
    h("span.name", null, site),
    h("span.muted.brief", null, task && brief(standing, task, round)),
    badge(standing, silence || standing),
    standing !== "uploaded" && standing !== "sent" && action,
    why && h("p.why", null, h("span", null, why)));
}

const percent = (fraction) => `${Math.floor(fraction * 100 + 1e-9)}%`;

function brief(standing, { site, model, round: taken, metrics, examples, progress }, round) {
  if (standing === "training" && typeof progress?.fraction === "number") {
    return [meter(`Progress of ${site}`, progress.fraction, 1), percent(progress.fraction)];
  }
  if (standing !== "uploaded" || !model) return null;
  return [
    taken !== round.number && h("span", { title: `It took its task in round ${taken}` }, `from ${model}`),
    Object.keys(metrics ?? {}).length ? figures(metrics) : plural(examples, "example"),
  ];
}

function explanation(standing, task) {
  const { progress, failure, rejection } = task;
  if (standing === "failed" || standing === "declined") return failure && failed(task);
  if (standing === "rejected" || (standing === "awaited" && rejection)) return rejected(task);
  if (standing === "no answer" && task.phase) return `It got as far as the ${task.phase} phase.`;
  const isAtWork = standing === "training" || standing === "computing";
  const last = [typeof progress?.fraction === "number" && percent(progress.fraction), progress?.message].filter(Boolean);
  const lines = [
    isAtWork && progress?.message,
    !isAtWork && task.standing !== "answered" && last.length > 0 && `Last heard at ${last.join(", ")}`,
    standing !== "uploaded" && failure && ["Failed earlier: ", failed(task)],
    standing !== "uploaded" && rejection && ["Rejected earlier: ", rejected(task)],
  ].filter(Boolean);
  return lines.length ? lines.map((line) => h("span.line", null, line)) : null;
}

const repeats = (times) => times > 1 && muted(` (${plural(times, "time")} in all)`);

const failed = ({ failure: { reason, field }, failures }) =>
  [h("span", { class: reason.includes("\n") && "trace" }, reason), field && muted(` (field ${field})`), repeats(failures)];

const rejected = ({ rejection: { detail, code }, rejections }) => [detail, " ", h("code", null, code), repeats(rejections)];

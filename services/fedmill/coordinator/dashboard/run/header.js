// The top of a run's page: its state, what it is waiting for, and its key figures.

import { h } from "../dom.js";
import { NOTHING, count, duration, figure, plural, sentence } from "../format.js";
import { badge, facts, meter, muted, tag, toneOf } from "../widgets/blocks.js";
import { icon } from "../widgets/icons.js";

const ICONS = { paused: "pause", finished: "check", cancelled: "stop" };

export function header(history, controls, now) {
  const { run } = history;
  const { spec, completed_rounds: done, total_rounds: all } = run;
  const hasNoResult = spec.analysis && run.state === "finished" && run.reason;
  const tone = hasNoResult ? "bad" : toneOf(run.state);
  const seconds = ((run.ended_at ? Date.parse(run.ended_at) : now) - Date.parse(run.started_at)) / 1000;
  return [
    h("div.page-head", null,
      h("div.heading", null, h("h1", null, run.name), badge(run.state), project(run), muted(method(spec))),
      controls),
    h("section.card.summary", { "aria-label": "Summary" },
      h("p.waiting", { class: tone },
        icon(hasNoResult ? "alert" : ICONS[run.state] ?? "clock"),
        h("span", null, run.waiting_for ?? ending(run))),
      run.warnings.map((text) => h("p.waiting.caution.warning", null, icon("alert"), h("span", null, text))),
      facts([
        ["Rounds", [count(done), !spec.analysis && muted(` of ${count(all)}`)]],
        !spec.analysis && ["Latest", run.latest ?? NOTHING],
        spec.best && ["Best", best(history)],
        [run.ended_at ? "Took" : "Elapsed", run.started_at ? duration(seconds) : NOTHING],
      ]),
      meter("Completed rounds", done, all, { tone })),
  ];
}

const project = ({ project: name }) =>
  name !== "default" && h("a", { href: `#/runs?project=${name}`, title: "Its project" }, tag(name));

function method({ sites, mode, aggregator, optimizer, analysis, secure, privacy }) {
  const who = sites === "*" ? "any site" : plural(sites.length, "site");
  const how = analysis ? [analysis.type] : [mode === "async" && mode, aggregator.type, optimizer.type];
  return [who, ...how, secure && "secure", privacy && "private"].filter(Boolean).join(" · ");
}

function ending({ state, reason, completed_rounds: done }) {
  return sentence(`${state} after ${plural(done, "round")}${reason ? `: ${reason}` : ""}`);
}

export function best(history) {
  const { best: name, spec: { best: { metric } } } = history.run;
  if (!name) return NOTHING;
  return [name, muted(" ", h("bdi", null, metric), ` ${figure(history.model(name)?.metrics[metric])}`)];
}

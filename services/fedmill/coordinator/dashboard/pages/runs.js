// Every run: those under way first, then the newest.

import { h } from "../dom.js";
import { NOTHING, count, plural, sentence } from "../format.js";
import { badge, command, empty, meter, muted, toneOf, when } from "../widgets/blocks.js";
import { ProjectFilter } from "../widgets/project-filter.js";
import { ListPage } from "./list.js";

export class RunsPage extends ListPage {
  constructor(app, project) {
    super(app, "Runs", 50, (run) => `${run.name} ${run.state}`, new ProjectFilter(app.api, "runs", project));
  }

  arrange(runs) {
    return runs.toReversed().sort((a, b) => Boolean(a.ended_at) - Boolean(b.ended_at));
  }

  summary(runs) {
    return `${plural(runs.length, "run")}, ${count(runs.filter((run) => run.state === "running").length)} running`;
  }

  columns(now) {
    return [
      ["Run", (run) => h("a.name", { href: `#/runs/${run.name}` }, run.name)],
      this.projects.hasChoice && ["Project", (run) => run.project, "minor"],
      ["State", (run) => badge(run.state)],
      ["Rounds", progress],
      ["Waiting for", (run) => run.waiting_for ?? muted(run.reason ? sentence(run.reason) : NOTHING), "wide minor"],
      ["Created", (run) => when(run.created_at, now), "number minor"],
    ];
  }

  whenEmpty() {
    if (!this.app.maySteer) return empty("No runs yet");
    return empty("No runs yet",
      h("p", null, "Describe one in a spec file and give it a model. It appears here at once."),
      command("fedmill runs create spec.yaml --model model.safetensors --start"),
      h("p", null, "Or create it on the ", h("a", { href: "docs", target: "_blank" }, "API page"), "."));
  }
}

const progress = ({ completed_rounds: done, total_rounds: all, state, spec }) =>
  h("div.progress", null,
    meter("Completed rounds", done, all, { tone: toneOf(state) }),
    h("span", null, count(done), !spec.analysis && muted(` / ${count(all)}`)));

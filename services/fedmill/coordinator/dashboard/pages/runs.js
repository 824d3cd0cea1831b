// Every run: those under way first, then the newest.

import { h } from "../dom.js";
import { NOTHING, count, plural, sentence } from "../format.js";
import { badge, command, empty, meter, muted, toneOf, when } from "../widgets/blocks.js";
import { MOST_COMPARED } from "./compare.js";
import { ListPage } from "./list.js";

export class RunsPage extends ListPage {
  constructor(app, address) {
    const textOf = ({ name, project, spec }) => `${name} ${project} ${spec.analysis?.type ?? ""}`;
    super(app, address, "Runs", { limit: 50, textOf });
  }

  stateOf({ state }) {
    return state;
  }

  arrange(runs) {
    return runs.toReversed().sort((a, b) => Boolean(a.ended_at) - Boolean(b.ended_at));
  }

  summary(runs) {
    return `${plural(runs.length, "run")}, ${count(runs.filter((run) => run.state === "running").length)} running`;
  }

  columns(now) {
    const name = (run) =>
      h("span.chooser", null, this.#checkbox(run.name), h("a.name", { href: `#/runs/${run.name}` }, run.name));
    return [
      ["Run", name, null, (run) => run.name],
      this.projects.hasChoice && ["Project", (run) => h("span.wrapped", null, run.project), "minor", (run) => run.project],
      ["State", (run) => badge(run.state), null, (run) => run.state],
      ["Rounds", progress, null, (run) => run.completed_rounds],
      ["Waiting for", (run) => run.waiting_for ?? muted(run.reason ? sentence(run.reason) : NOTHING), "wide minor"],
      ["Created", (run) => when(run.created_at, now), "number minor", (run) => run.id],
    ];
  }

  tools() {
    const chosen = this.address.list("compare");
    return chosen.length > 0 && [
      h("a.button", { href: `#/compare?runs=${chosen.map(encodeURIComponent)}` }, `Compare ${plural(chosen.length, "run")}`),
      h("a", { href: this.address.with({ compare: null }) }, "Clear"),
    ];
  }

  whenEmpty() {
    if (!this.app.maySteer) return empty("No runs yet");
    return empty("No runs yet",
      h("p", null, "Describe one in a spec file and give it a model. It appears here at once."),
      command("fedmill runs create spec.yaml --model model.safetensors --start"),
      h("p", null, "Or create it on the ", h("a", { href: "docs", target: "_blank" }, "API page"), "."));
  }

  #checkbox(name) {
    const others = this.address.list("compare").filter((other) => other !== name);
    return h("input", {
      type: "checkbox",
      title: `Choose up to ${MOST_COMPARED} runs to compare`,
      "aria-label": `Compare ${name}`,
      disabled: others.length >= MOST_COMPARED,
      ".checked": this.address.list("compare").includes(name),
      onclick: ({ target }) => this.address.keep({ compare: String(target.checked ? [...others, name] : others) }),
    });
  }
}

const progress = ({ completed_rounds: done, total_rounds: all, state, spec }) =>
  h("div.progress", null,
    meter("Completed rounds", done, all, { tone: toneOf(state) }),
    h("span", null, count(done), muted(spec.analysis ? ` · ${spec.analysis.type}` : ` / ${count(all)}`)));

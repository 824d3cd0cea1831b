// The workers, with their devices and what each is busy with.

import { h } from "../dom.js";
import { NOTHING, bytes, count, duration, plural } from "../format.js";
import { badge, command, empty, muted, tag, when } from "../widgets/blocks.js";
import { ListPage } from "./list.js";

export class WorkersPage extends ListPage {
  constructor(app, address) {
    const textOf = ({ name, device, hardware, job }) => `${name} ${device} ${hardware} ${job?.run ?? ""}`;
    super(app, address, "Workers", { limit: 1000, textOf, hasProjects: false });
  }

  stateOf({ alive, job }) {
    if (!alive) return "not responding";
    return job ? "busy" : "alive";
  }

  arrange(workers) {
    return workers.toSorted((a, b) => b.alive - a.alive);
  }

  summary(workers) {
    const alive = workers.filter((worker) => worker.alive);
    const busy = alive.filter(({ job }) => job);
    return `${plural(workers.length, "worker")}, ${count(alive.length)} alive, ${count(busy.length)} busy`;
  }

  columns(now) {
    return [
      ["Worker", (worker) => h("span.name", null, worker.name), null, (worker) => worker.name],
      ["State", (worker) => badge(this.stateOf(worker)), null, (worker) => this.stateOf(worker)],
      ["Device", (worker) => tag(worker.device)],
      ["Job", ({ job }) => (job ? work(job, now) : muted(NOTHING)), "wide"],
      ["Hardware", (worker) => h("span.wrapped", null, worker.hardware), "minor"],
      ["Jobs done", (worker) => count(worker.jobs_done), "number", (worker) => worker.jobs_done],
      ["Job time", (worker) => duration(worker.job_seconds), "number minor"],
      ["Written", (worker) => bytes(worker.bytes_written), "number minor"],
      ["Last seen", (worker) => when(worker.last_seen_at, now), "number minor"],
    ];
  }

  whenEmpty() {
    if (!this.app.isAdmin) return empty("No worker is running", h("p", null, "Rounds wait until an admin starts one."));
    return empty("No worker is running",
      h("p", null, "No round can be aggregated until one is. Start it with the coordinator's settings."),
      command("fedmill worker"));
  }
}

const work = ({ run, round, stage, started_at: started }, now) => [
  h("a", { href: `#/runs/${run}/rounds/${round}` }, `${run}, round ${count(round)}`),
  muted(` ${stage}, for ${duration((now - Date.parse(started)) / 1000)}`),
];

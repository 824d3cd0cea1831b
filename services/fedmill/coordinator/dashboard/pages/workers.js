// The workers, with their devices.

import { h } from "../dom.js";
import { bytes, count, duration, plural } from "../format.js";
import { badge, command, empty, tag, when } from "../widgets/blocks.js";
import { ListPage } from "./list.js";

export class WorkersPage extends ListPage {
  constructor(app) {
    super(app, "Workers", 1000, (worker) => `${worker.name} ${worker.device} ${worker.hardware}`);
  }

  arrange(workers) {
    return workers.toSorted((a, b) => b.alive - a.alive);
  }

  summary(workers) {
    return `${plural(workers.length, "worker")}, ${count(workers.filter(({ alive }) => alive).length)} alive`;
  }

  columns(now) {
    return [
      ["Worker", (worker) => h("span.name", null, worker.name)],
      ["State", (worker) => badge(worker.alive ? "alive" : "not responding")],
      ["Device", (worker) => tag(worker.device)],
      ["Hardware", (worker) => worker.hardware, "wide minor"],
      ["Jobs", (worker) => count(worker.jobs_done), "number"],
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

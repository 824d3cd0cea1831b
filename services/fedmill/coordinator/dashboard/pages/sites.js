// The sites, with when each was last seen.

import { h } from "../dom.js";
import { count, plural } from "../format.js";
import { badge, command, empty, when } from "../widgets/blocks.js";
import { ListPage } from "./list.js";

const ACTIVE_MINUTES = 5;

export class SitesPage extends ListPage {
  constructor(app, address) {
    super(app, address, "Sites", { limit: 1000, textOf: (site) => site.name });
  }

  stateOf({ access, last_seen_at: seen }) {
    if (access !== "granted") return access;
    if (!seen) return "never connected";
    return this.app.api.now() - Date.parse(seen) < ACTIVE_MINUTES * 60_000 ? "active" : "quiet";
  }

  summary(sites) {
    const active = sites.filter((site) => this.stateOf(site) === "active").length;
    return `${plural(sites.length, "site")}, ${count(active)} seen in the last ${ACTIVE_MINUTES} minutes`;
  }

  columns(now) {
    const link = ({ name }) => h("a.name", { href: `#/sites/${name}`, title: "Its privacy ledger" }, name);
    return [
      ["Site", link, null, (site) => site.name],
      ["State", (site) => badge(this.stateOf(site)), null, (site) => this.stateOf(site)],
      ["Last seen", (site) => when(site.last_seen_at, now), "number", (site) => Date.parse(site.last_seen_at) || 0],
      ["Enrolled", (site) => when(site.created_at, now), "number minor", (site) => Date.parse(site.created_at)],
    ];
  }

  whenEmpty() {
    if (!this.app.isAdmin) return empty("No sites yet", h("p", null, "An admin enrols them."));
    return empty("No sites yet",
      h("p", null, "Enrol each site, and hand it the token that this prints."),
      command("fedmill sites create oslo"));
  }
}

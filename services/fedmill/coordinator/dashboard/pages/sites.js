// The sites, with when each was last seen.

import { h } from "../dom.js";
import { count, plural } from "../format.js";
import { badge, command, empty, when } from "../widgets/blocks.js";
import { ProjectFilter } from "../widgets/project-filter.js";
import { ListPage } from "./list.js";

const ACTIVE_MINUTES = 5;

function presence({ last_seen_at: seen }, now) {
  if (!seen) return "never connected";
  return now - Date.parse(seen) < ACTIVE_MINUTES * 60_000 ? "active" : "quiet";
}

export class SitesPage extends ListPage {
  constructor(app, project) {
    const textOf = (site) => `${site.name} ${presence(site, app.api.now())}`;
    super(app, "Sites", 1000, textOf, new ProjectFilter(app.api, "sites", project));
  }

  summary(sites, now) {
    const active = sites.filter((site) => presence(site, now) === "active").length;
    return `${plural(sites.length, "site")}, ${count(active)} seen in the last ${ACTIVE_MINUTES} minutes`;
  }

  columns(now) {
    return [
      ["Site", (site) => h("a.name", { href: `#/sites/${site.name}`, title: "Its privacy ledger" }, site.name)],
      ["State", (site) => badge(presence(site, now))],
      ["Last seen", (site) => when(site.last_seen_at, now), "number"],
      ["Enrolled", (site) => when(site.created_at, now), "number minor"],
    ];
  }

  whenEmpty() {
    if (!this.app.isAdmin) return empty("No sites yet", h("p", null, "An admin enrols them."));
    return empty("No sites yet",
      h("p", null, "Enrol each site, and hand it the token that this prints."),
      command("fedmill sites create oslo"));
  }
}

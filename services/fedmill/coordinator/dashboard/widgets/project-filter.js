// Narrows a list to one project. The choice is kept in the address.

import { Listing } from "../listing.js";
import { choice } from "./blocks.js";

export class ProjectFilter {
  constructor(api, address) {
    Object.assign(this, { address, chosen: address.get("project") || null });
    this.listing = new Listing(api, "projects", 1000);
  }

  /** Whether the user can see more than one. */
  get hasChoice() {
    return this.listing.items.length > 1;
  }

  async refresh() {
    this.listing.expire();
    await this.listing.refresh();
  }

  view() {
    const names = this.listing.items.map(({ name }) => name);
    const onchoice = (project) => (location.hash = this.address.with({ project, page: null }));
    return this.hasChoice && choice("Project", "All projects", names, this.chosen, onchoice);
  }
}

// Narrows a list to one project. The choice is kept in the address.

import { h } from "../dom.js";
import { Listing } from "../listing.js";

export class ProjectFilter {
  constructor(api, section, chosen) {
    Object.assign(this, { section, chosen: chosen || null });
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
    const onchange = ({ target: { value } }) =>
      (location.hash = `#/${this.section}${value && `?project=${encodeURIComponent(value)}`}`);
    return this.hasChoice && h("select", { "aria-label": "Project", ".value": this.chosen ?? "", onchange },
      h("option", { key: "", value: "" }, "All projects"),
      this.listing.items.map(({ name }) => h("option", { key: name, value: name }, name)));
  }
}

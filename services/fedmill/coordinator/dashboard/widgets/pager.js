// Shows a long list a page at a time, and searches it.

import { h } from "../dom.js";
import { count } from "../format.js";
import { button } from "./blocks.js";
import { icon } from "./icons.js";

export class Pager {
  #total = 0;
  #matches = 0;

  /**
   * `noun` is the items' name in the plural, and `textOf` gives what a search looks through.
   * With an `address`, the search and the page are kept there.
   */
  constructor(noun, size, textOf, address = null) {
    Object.assign(this, { noun, size, textOf, address, own: {} });
  }

  get query() {
    return this.#chosen("q");
  }

  get #page() {
    const asked = Number.parseInt(this.#chosen("page")) || 1;
    return Math.max(0, Math.min(asked, Math.ceil(this.#matches / this.size)) - 1);
  }

  /** The items to show now. Call it before `search` and `controls`. */
  pick(items) {
    const query = this.query.trim().toLowerCase();
    const matches = query ? items.filter((item) => this.textOf(item).toLowerCase().includes(query)) : items;
    this.#total = items.length;
    this.#matches = matches.length;
    return matches.slice(this.#page * this.size, (this.#page + 1) * this.size);
  }

  /** A search box: `always`, or once there is more than a page to search. */
  search(always = false) {
    const label = `Search ${this.noun}`;
    const oninput = ({ target }) => this.#choose({ q: target.value, page: null });
    return (always || this.#total > this.size || this.query !== "")
      && h("input", { type: "search", placeholder: label, "aria-label": label, ".value": this.query, oninput });
  }

  controls() {
    if (this.#total && !this.#matches) return h("p.pager", null, `No ${this.noun} match “${this.query}”.`);
    if (this.#matches <= this.size) return null;
    const first = this.#page * this.size;
    const last = Math.min(first + this.size, this.#matches);
    // A button that is merely marked as disabled keeps the keyboard's focus.
    const turn = (label, side, step, atEnd) =>
      button(icon(side), () => atEnd || this.#choose({ page: this.#page + step ? this.#page + step + 1 : null }), {
        class: "square small",
        "aria-label": `${label} ${this.noun}`,
        "aria-disabled": atEnd && "true",
      });
    return h("div.pager", null,
      h("span", null, `${count(first + 1)}–${count(last)} of ${count(this.#matches)} ${this.noun}`),
      turn("Previous", "left", -1, first === 0),
      turn("Next", "right", 1, last === this.#matches));
  }

  #chosen(name) {
    return this.address?.get(name) ?? this.own[name] ?? "";
  }

  #choose(changes) {
    if (this.address) this.address.keep(changes);
    else Object.assign(this.own, changes);
  }
}

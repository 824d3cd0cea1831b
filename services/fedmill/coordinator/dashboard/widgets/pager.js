// Shows a long list a page at a time, and searches it.

import { h } from "../dom.js";
import { count } from "../format.js";
import { button } from "./blocks.js";
import { icon } from "./icons.js";

export class Pager {
  query = "";
  #page = 0;
  #total = 0;
  #matches = 0;

  /** `noun` is the items' name in the plural, and `textOf` gives what a search looks through. */
  constructor(noun, size, textOf) {
    Object.assign(this, { noun, size, textOf });
  }

  /** The items to show now. Call it before `search` and `controls`. */
  pick(items) {
    const query = this.query.trim().toLowerCase();
    const matches = query ? items.filter((item) => this.textOf(item).toLowerCase().includes(query)) : items;
    this.#total = items.length;
    this.#matches = matches.length;
    this.#page = Math.max(0, Math.min(this.#page, Math.ceil(matches.length / this.size) - 1));
    return matches.slice(this.#page * this.size, (this.#page + 1) * this.size);
  }

  /** A search box, once there is more than a page to search. */
  search() {
    const label = `Search ${this.noun}`;
    const oninput = ({ target }) => {
      this.query = target.value;
      this.#page = 0;
    };
    return (this.#total > this.size || this.query !== "")
      && h("input", { type: "search", placeholder: label, "aria-label": label, ".value": this.query, oninput });
  }

  controls() {
    if (this.#total && !this.#matches) return h("p.pager", null, `No ${this.noun} match “${this.query}”.`);
    if (this.#matches <= this.size) return null;
    const first = this.#page * this.size;
    const last = Math.min(first + this.size, this.#matches);
    // A button that is merely marked as disabled keeps the keyboard's focus.
    const turn = (label, side, step, atEnd) =>
      button(icon(side), () => (this.#page += step), {
        class: "square small",
        "aria-label": `${label} ${this.noun}`,
        "aria-disabled": atEnd && "true",
      });
    return h("div.pager", null,
      h("span", null, `${count(first + 1)}–${count(last)} of ${count(this.#matches)} ${this.noun}`),
      turn("Previous", "left", -1, first === 0),
      turn("Next", "right", 1, last === this.#matches));
  }
}

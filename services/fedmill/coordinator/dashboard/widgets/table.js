// A table from a list of columns. On a phone each row becomes a block, in which a cell carries its column's title.

import { h } from "../dom.js";
import { NOTHING } from "../format.js";
import { button } from "./blocks.js";
import { icon } from "./icons.js";

/**
 * A column is `[title, cell(row), class, sortsBy(row)]`, or false to leave it out. The class `minor` goes where there
 * is too little room. `order` is `{ by, descending, onsort(by) }`, with a column's title in lower case.
 */
export function table(columns, rows, keyOf, { rowClass = () => null, order } = {}) {
  const shown = columns.filter(Boolean);
  return h("div.scroller", null, h("table.list", null,
    h("thead", null, h("tr", null, shown.map((column) => head(column, order)))),
    h("tbody", null, rows.map((row) =>
      h("tr", { key: keyOf(row), class: rowClass(row) },
        shown.map((column) => cellOf(column, row)))))));
}

/** What a description shows as text. */
function textOf(child) {
  if (Array.isArray(child)) return child.map(textOf).join("");
  if (child?.children) return child.props.class === "unseen" ? "" : textOf(child.children);
  return child == null || child === false ? "" : String(child);
}

function cellOf([title, cell, kind], row) {
  const content = cell(row);
  return h("td", { class: kind, "data-title": textOf(title) || null, "data-blank": textOf(content) === NOTHING }, content);
}

function head([title, , kind, sortsBy], order) {
  if (!order || !sortsBy) return h("th", { scope: "col", class: kind }, title);
  const by = title.toLowerCase();
  const direction = order.by === by && (order.descending ? "descending" : "ascending");
  return h("th.sortable", { scope: "col", class: kind, "aria-sort": direction },
    button([title, icon("up")], () => order.onsort(by)));
}

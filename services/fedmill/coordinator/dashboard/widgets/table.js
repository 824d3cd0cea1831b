// A table from a list of columns. On a phone each row becomes a block, in which a cell carries its column's title.

import { h } from "../dom.js";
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
        shown.map(([title, cell, kind]) =>
          h("td", { class: kind, "data-title": typeof title === "string" && title }, cell(row))))))));
}

function head([title, , kind, sortsBy], order) {
  if (!order || !sortsBy) return h("th", { scope: "col", class: kind }, title);
  const by = title.toLowerCase();
  const direction = order.by === by && (order.descending ? "descending" : "ascending");
  return h("th.sortable", { scope: "col", class: kind, "aria-sort": direction },
    button([title, icon("up")], () => order.onsort(by)));
}

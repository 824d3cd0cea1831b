// A table from a list of columns.

import { h } from "../dom.js";

/** A column is `[title, cell(row), class]`, or false to leave it out. The class `minor` goes when narrow. */
export function table(columns, rows, keyOf, rowClass = () => null) {
  const shown = columns.filter(Boolean);
  return h("div.scroller", null, h("table", null,
    h("thead", null, h("tr", null, shown.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title)))),
    h("tbody", null, rows.map((row) =>
      h("tr", { key: keyOf(row), class: rowClass(row) },
        shown.map(([, cell, kind]) => h("td", { class: kind }, cell(row))))))));
}

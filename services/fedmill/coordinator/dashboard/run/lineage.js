// The graph beside the inventory: each version hangs from its parent, and a rollback makes a branch.

import { h } from "../dom.js";

const LANE = 14;
/** Longer than any row is high. The row's own edges cut the lines off. */
const FAR = 9999;

/**
 * Gives each version, newest first, its `lane`, and the lanes that enter its row from `above` and leave it
 * `below`, each as the name of the model that it leads to. Lane 0 is the lineage of `latest`.
 */
export function lanes(versions, latest) {
  let awaited = [null];
  return versions.map((model) => {
    const above = awaited;
    awaited = above.map((name) => (name === model.name ? null : name));
    let lane = model.name === latest ? 0 : above.indexOf(model.name);
    if (lane < 0) lane = awaited.includes(null, 1) ? awaited.indexOf(null, 1) : awaited.length;
    awaited[lane] = model.parent;
    return { model, lane, above, below: awaited };
  });
}

export function graph({ model, lane, above, below }, laneCount) {
  const x = (index) => LANE / 2 + index * LANE;
  const line = (index, d) => h("path", { class: index === 0 && "trunk", d });
  return h("svg.lineage", { width: laneCount * LANE, "aria-hidden": "true" }, h("svg", { y: "50%" },
    above.map((name, index) => {
      if (name === null) return null;
      const end = name === model.name ? `V${-LANE}Q${x(index)} 0 ${x(lane)} 0` : `V${FAR}`;
      return line(index, `M${x(index)} ${-FAR}${end}`);
    }),
    below[lane] && line(lane, `M${x(lane)} 0V${FAR}`),
    h("circle", { class: lane === 0 && "trunk", cx: x(lane), cy: 0, r: 4 })));
}

// The graph beside the inventory: each version hangs from its parent, and a rollback makes a branch.

import { h } from "../dom.js";

const LANE = 14;
const ROW = 44;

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
  const middle = ROW / 2;
  return h("svg.lineage", { width: laneCount * LANE, height: ROW, "aria-hidden": "true" },
    above.map((name, index) => {
      if (name === null) return null;
      const end = name === model.name ? `Q${x(index)} ${middle} ${x(lane)} ${middle}` : `V${ROW + 1}`;
      return line(index, `M${x(index)} -1${end}`);
    }),
    below[lane] && line(lane, `M${x(lane)} ${middle}V${ROW + 1}`),
    h("circle", { class: lane === 0 && "trunk", cx: x(lane), cy: middle, r: 4 }));
}

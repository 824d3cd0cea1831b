// The privacy that the run has spent.

import { h } from "../dom.js";
import { figure, plural } from "../format.js";
import { card, facts, meter, muted } from "../widgets/blocks.js";

export function privacy({ spec, epsilon, total_rounds: affordable }) {
  if (!spec.privacy) return null;
  const { max_epsilon: budget, delta, noise_multiplier: noise, clip_norm: clip } = spec.privacy;
  const spent = epsilon ?? 0;
  return card("Privacy spent", null,
    h("div.inset", null,
      h("p.headline", null, `ε = ${figure(spent, 3)}`, muted(budget ? ` of ${budget}` : ", with no limit set")),
      budget && meter("Privacy spent", spent, budget, { tone: spent > 0.8 * budget ? "warning" : "busy" }),
      facts([["δ", delta.toExponential()], ["Noise multiplier", noise], ["Clip norm", clip]]),
      affordable < spec.rounds
        && h("p.muted", null,
          `The budget allows ${plural(affordable, "round")} of the ${figure(spec.rounds)} in the spec.`)));
}

// The privacy that the run has spent.

import { h } from "../dom.js";
import { NOTHING, figure, plural } from "../format.js";
import { card, facts, meter, muted } from "../widgets/blocks.js";

const UPWARD = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, roundingMode: "ceil" });

/** An ε is rounded up, so that it never shows as less than it is. */
export const epsilon = (value) => (value == null ? NOTHING : UPWARD.format(value));

export function privacy(run) {
  const { spec, total_rounds: affordable } = run;
  if (!spec.privacy) return null;
  const { unit, max_epsilon: budget, delta, noise_multiplier: noise, clip_norm: clip } = spec.privacy;
  const spent = run.epsilon ?? 0;
  return card("Privacy spent", h("a", { href: `#/runs/${run.name}/privacy` }, "Statement"),
    h("div.inset", null,
      h("p.headline", null, `ε = ${epsilon(spent)}`, muted(budget ? ` of ${budget}` : ", with no limit set")),
      budget && meter("Privacy spent", spent, budget, { tone: spent > 0.8 * budget ? "warning" : "busy" }),
      facts([
        ["Unit", unit === "record" ? "record, at the worst site" : unit],
        ["δ", delta.toExponential()],
        noise && ["Noise multiplier", noise],
        clip && ["Clip norm", clip],
        run.epsilon_total > spent && ["ε in all", epsilon(run.epsilon_total)],
      ]),
      run.ancestry_gap && h("p.muted", null, `There is no guarantee over its ancestry: ${run.ancestry_gap}.`),
      affordable < spec.rounds
        && h("p.muted", null,
          `The budget allows ${plural(affordable, "round")} of the ${figure(spec.rounds)} in the spec.`)));
}

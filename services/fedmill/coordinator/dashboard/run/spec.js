// The run's spec, and how well the sites keep to its contract.

import { h } from "../dom.js";
import { count, written } from "../format.js";
import { card, muted } from "../widgets/blocks.js";
import { table } from "../widgets/table.js";

const OF_TRAINING = ["aggregator", "optimizer", "buffers", "mode", "device", "keep_updates"];

export function spec(run) {
  const isSet = ([key, value]) => value !== null && !["[]", "{}"].includes(written(value))
    && !(run.spec.analysis && OF_TRAINING.includes(key));
  const first = ["name", "rounds", "sites"];
  const keys = [...new Set([...first, ...Object.keys(run.spec)])].map((key) => [key, run.spec[key]]).filter(isSet);
  const columns = [
    ["Key", ([key]) => h("code", null, key)],
    ["Value", ([, value]) => h("pre.value", null, written(value)), "wide"],
  ];
  return [
    card("Spec", muted("With its defaults filled in"), table(columns, keys, ([key]) => key)),
    run.contract_counts && contract(Object.entries(run.contract_counts)),
  ];
}

function contract(answers) {
  const counts = Object.keys(answers[0][1]).map((key) => [key, ([, counted]) => count(counted[key]), "number"]);
  return card("Contract", null, table([["Answer", ([kind]) => kind, "wide"], ...counts], answers, ([kind]) => kind));
}

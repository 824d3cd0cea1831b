#!/bin/sh
# Counts the letters of several texts, each held by a site of its own, and prints the totals.
# Usage: operate.sh TEXT_FILE..., with FEDMILL_URL and the admin's FEDMILL_TOKEN in the environment.
set -eu
here=$(dirname "$0")
. "$here/wire.sh"
: "${1:?name at least one text file}"
for text; do cat <"$text" >/dev/null; done
run=letters-$(od -A n -t x4 -N 4 /dev/urandom | tr -d ' ')
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

# Leaves the answer in $work/answer, or ends with the coordinator's reason.
admin() {
    call "$@" --fail-with-body --output "$work/answer" || { jq -r .detail "$work/answer" >&2; exit 1; }
}

admin POST runs --json "$(jq -n --arg run "$run" --argjson count $# \
    '{name: $run, rounds: 1, sites: [range($count) | "\($run)-\(.)"], aggregator: {type: "sum"}}')"
pack $(yes 0 | head -n 26) >"$work/zeros"
admin PUT "runs/$run/models/initial" --upload-file "$work/zeros"
admin POST "runs/$run/start"

number=0
for text; do
    admin POST sites --json "{\"name\": \"$run-$number\"}"
    token=$(jq -r .token "$work/answer")
    FEDMILL_TOKEN=$token "$here/site.sh" "$run" "$text" &
    number=$((number + 1))
done
wait

admin GET "runs/$run/models/v1/weights"
unpack "$work/answer" | awk '{ printf "%c %s\n", 96 + NR, $1 }'

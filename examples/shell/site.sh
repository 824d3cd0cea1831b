#!/bin/sh
# A site made of curl and jq. It adds the letters a to z of its text to the model's counts.
# Usage: site.sh RUN TEXT_FILE, with FEDMILL_URL and the site's FEDMILL_TOKEN in the environment.
set -eu
. "$(dirname "$0")/wire.sh"
run=$1 text=$2
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

while true; do
    case $(call POST "runs/$run/tasks?wait=30" --output "$work/task" --write-out '%{http_code}') in
        200) ;;
        204) continue ;; # Nothing yet.
        410) exit 0 ;;   # The run is over.
        *) jq -r .detail "$work/task" >&2; exit 1 ;;
    esac
    call GET "runs/$run/models/$(jq -r .model "$work/task")/weights" --fail --output "$work/model"

    # The site's own work: here, counting.
    set -- $(unpack "$work/model")
    counts=
    for letter in a b c d e f g h i j k l m n o p q r s t u v w x y z; do
        counts="$counts $(($1 + $(tr A-Z a-z <"$text" | tr -cd $letter | wc -c)))"
        shift
    done
    pack $counts >"$work/update"

    # A late update (409) is no error: the next task follows.
    case $(call PUT "tasks/$(jq -r .id "$work/task")/update?examples=1" \
        --upload-file "$work/update" --output "$work/receipt" --write-out '%{http_code}') in
        200 | 201 | 409) ;;
        *) jq -r .detail "$work/receipt" >&2; exit 1 ;;
    esac
done

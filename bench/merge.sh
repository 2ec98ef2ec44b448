#!/bin/bash
# Merging a fleet's saved runs, beside jq merely reading them.
# shellcheck source=bench/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tests/cli/servers.sh
. "$SOURCE_DIR/tests/cli/servers.sh"

ROUNDS=$((ROUNDS < 3 ? ROUNDS : 3))

exec {errors}>&2 2>/dev/null # the shell would announce each server that it ends
start_postgres
start_load postgres
"$LATTRACE" -q -f -p "$postgres_pid" --for 2 -o run.json
end_owned
wait
exec 2>&"$errors"
owned=()

loads=()
for ((i = 0; i < 1000; i++)); do
    sed "1s/\"host\":\"[^\"]*\"/\"host\":\"db$i\"/" run.json >"db$i.json"
    loads+=(--load "db$i.json")
done

measure() {
    case $1 in
    jq) seconds jq .host db*0.json ;;
    overview) seconds "$LATTRACE" "${loads[@]}" ;;
    *) seconds "$LATTRACE" "${loads[@]}" --by "$1" ;;
    esac
}

"$LATTRACE" "${loads[@]}" --by name -o merged.txt
assert_match merged.txt '^1,000 runs on 1,000 hosts'

echo "1,000 saved runs of PostgreSQL, $(($(wc -c <run.json) / 1024)) KiB each"
interleave measure overview host jq
result 'merged into the overview' "${median[overview]}" s '< 10'
result 'merged --by host' "${median[host]}" s '< 10'
result 'against jq reading them (timed on a tenth)' "10 * ${median[jq]} / ${median[overview]}" 'x faster'

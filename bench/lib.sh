# shellcheck shell=bash
# Benchmarks compare variants by medians of interleaved runs, in a scratch directory.
set -eu
# shellcheck source=tests/cli/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../tests/cli/lib.sh"

ROUNDS=${ROUNDS:-5}
STRACE=${STRACE:-strace}
declare -A median

# A missed goal fails the script, once it has printed all its figures.
leave() {
    local missed=false
    [[ ! -e $scratch/.missed ]] || missed=true
    rm -rf "$scratch"
    ! $missed || exit 1
}

owned=()
scratch=$(mktemp -d)
trap 'end_owned; leave' EXIT
cd "$scratch"

# Runs `MEASURE VARIANT`, which prints one number, for each variant in turn. Sets median[VARIANT].
interleave() { # MEASURE VARIANT...
    local variant round
    rm -f samples.*
    for ((round = 0; round < ROUNDS; round++)); do
        for variant in "${@:2}"; do
            "$1" "$variant" >>"samples.$variant"
        done
    done
    for variant in "${@:2}"; do
        # shellcheck disable=SC2034
        median[$variant]=$(jq -s 'sort | .[length / 2 | floor]' "samples.$variant")
    done
}

# Prints how many seconds a command takes.
seconds() {
    local start=$EPOCHREALTIME
    "$@" >/dev/null 2>&1
    jq -n "$EPOCHREALTIME - $start"
}

# Prints a figure beside its goal: result 'null call' "$a / $b" 'x faster' '>= 2'
result() { # LABEL EXPRESSION UNIT [GOAL]
    local verdict=
    [[ -z ${4-} ]] || verdict="goal $4: $(jq -rn "if ($2) $4 then \"met\" else \"MISSED\" end")"
    [[ -z $verdict || $verdict == *': met' ]] || touch "$scratch/.missed"
    printf '  %-52s %10.2f %-12s %s\n' "$1" "$(jq -n "$2")" "$3" "$verdict"
}

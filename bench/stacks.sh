#!/usr/bin/env bash
# -k beside strace -k, and beside lattrace without it.
# shellcheck source=bench/lib.sh
. "$(dirname "$0")/lib.sh"

CALLS=${CALLS:-100000}

# Some builds of strace cannot unwind.
"$STRACE" -k -o /dev/null true 2>/dev/null || STRACE=/usr/bin/strace
"$STRACE" -k -o /dev/null true

# Prints microseconds a call. strace takes as long over each, and gets fewer to save minutes.
measure() {
    local calls=$CALLS tool
    case $1 in
    plain) tool=("$LATTRACE" -q -o report.txt) ;;
    stacks) tool=("$LATTRACE" -q -k -o report.txt) ;;
    strace) tool=("$STRACE" -k -o /dev/null) calls=$((CALLS / 25)) ;;
    esac
    jq -n "$(seconds "${tool[@]}" "$FIXTURES/callers" deep 20 "$calls") / $calls * 1e6"
}

echo "Stacks: $CALLS calls from 20 frames deep, beside $("$STRACE" -V | sed -n 1p)"
interleave measure plain stacks strace
result 'a call with -k' "${median[stacks]}" us
result '-k against no stacks' "${median[stacks]} / ${median[plain]}" 'x the time'
result '-k against strace -k' "${median[strace]} / ${median[stacks]}" 'x faster' '>= 5'

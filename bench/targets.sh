#!/usr/bin/env bash
# What naming a call's file or peer adds to the cost of tracing it.
# shellcheck source=bench/lib.sh
. "$(dirname "$0")/lib.sh"

# lseek on a file or socket, faccessat on a path, or getpriority, which has no target.
cost() { # SCENARIO
    "$LATTRACE" -q -o /dev/null "${options[@]}" "$FIXTURES/descriptors" repeat "$1" 10000
}

compare() { # NOTE OPTION...
    local kind options=("${@:2}")
    interleave cost nothing file socket path
    for kind in file socket path; do
        result "$kind$1" "${median[$kind]} / ${median[nothing]}" 'x the time' '<= 1.15'
    done
}

echo 'Targets: a traced call that has one, against one that has none'
compare ''
compare ', when the filter hides close' -e lseek,faccessat,getpriority

#!/usr/bin/env bash
# What naming a call's file or peer adds to the cost of tracing it.
# shellcheck source=bench/lib.sh
. "$(dirname "$0")/lib.sh"

# lseek on a file or a socket, or getpriority, which takes as long and has no target.
cost() { # SCENARIO[+OPTION]
    local options=()
    [[ $1 != *+* ]] || options=("${1#*+}")
    "$LATTRACE" -q -o /dev/null "${options[@]}" "$FIXTURES/descriptors" repeat "${1%+*}" 20000
}

echo 'Targets: a traced call that has one, against one that has none'
filter=-elseek,getpriority
interleave cost nothing file socket nothing+$filter file+$filter
result 'file' "${median[file]} / ${median[nothing]}" 'x the time' '<= 1.15'
result 'socket' "${median[socket]} / ${median[nothing]}" 'x the time' '<= 1.15'
result 'file, when the filter hides close' \
    "${median[file+$filter]} / ${median[nothing+$filter]}" 'x the time' '<= 1.15'

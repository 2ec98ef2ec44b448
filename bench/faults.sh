#!/bin/bash
# --faults against the kernel's count and a program's own timing, and what it costs.
export TMPDIR=${TMPDIR:-/var/tmp} # /tmp is often in memory, where no fault is major
# shellcheck source=bench/lib.sh
. "$(dirname "$0")/lib.sh"

FAULTER=$FIXTURES/faulter

# Prints the error of one figure, in percent.
error_of() { # calls|total_ns
    "$LATTRACE" -q --faults -o run.json "$FAULTER" one 2000 | tail -1 >own.json
    jq --slurpfile own own.json ".processes[0].faults[] | select(.target | endswith(\"one.dat\"))
        | (.$1 / \$own[0].$1 - 1) * 100 | fabs" run.json
}

minor_faults() { # VARIANT
    local tracer=()
    [[ $1 == untraced ]] || tracer=("$LATTRACE" -q --faults -o run.json)
    seconds "${tracer[@]}" "$FAULTER" minor 1000 </dev/null
}

echo "--faults"
exec </dev/null
if ! "$FAULTER" one 4 | grep -q '"calls": 4' ||
    ! "$LATTRACE" --doctor | grep -q '^yes *perf page faults'; then
    echo "  skipped: it needs perf events, and TMPDIR on a disk"
    exit
fi
interleave error_of calls total_ns
result "count of 2,000 major faults" "${median[calls]}" "% off" '== 0'
result "their mean, against the program's own timing" "${median[total_ns]}" "% off" '<= 10'
interleave minor_faults untraced traced
result "a loop of nothing but minor faults" "${median[traced]} / ${median[untraced]}" "x untraced"
result "  records lost meanwhile" "$(jq .lost run.json)" records

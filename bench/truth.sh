#!/bin/bash
# Reported latencies against a program's own timing of the same calls, untraced.
# shellcheck source=bench/lib.sh
. "$(dirname "$0")/lib.sh"

declare -A ROW=([null]=getppid [read]=preadv [sleep]=nanosleep)

# Prints the median or the p99 of $kind in microseconds.
latency() { # truth|perf|schedstat|strace, then -p50 or -p99
    local workload=("$FIXTURES/selftimed" "$kind" "$threads" $((8000 / threads))) prefix=()
    [[ $kind != sleep || $threads != 1 ]] || workload[3]=1500
    case $1 in
    truth-p50) "${workload[@]}" | awk '{ print $1 / 1000 }' ;;
    truth-p99) "${workload[@]}" | awk '{ print $2 / 1000 }' ;;
    strace-*)
        "$STRACE" -f -c -w -U name,calls,total-time -o strace.txt "${workload[@]}" >/dev/null
        awk -v name="${ROW[$kind]}" '$1 == name { print $3 / $2 * 1e6 }' strace.txt
        ;;
    *)
        [[ $1 == perf-* ]] || prefix=("$FIXTURES/fail_syscalls" perf)
        "${prefix[@]}" "$LATTRACE" -q -o run.json "${workload[@]}" >/dev/null
        query run.json "rows(\"${ROW[$kind]}\").${1#*-}_ns / 1000"
        ;;
    esac
}

error() { # VARIANT LABEL MICROSECONDS SHARE
    local truth=${median[truth-p50]}
    result "  error $2" "${median[$1]} - $truth | fabs" us \
        "<= $(jq -n "[$3, $4 * $truth] | max * 10 | round / 10")"
}

echo "Median latency, against the program's own timing untraced"
for kind in ${KINDS:-null read sleep}; do
    for threads in 1 16; do
        interleave latency truth-p50 perf-p50 schedstat-p50 strace-mean
        result "$kind, $threads threads: own timing" "${median[truth-p50]}" us
        error perf-p50 'with perf events' 2 0.15
        error schedstat-p50 'without' 5 0.20
        result "  error of strace's mean" "${median[strace-mean]} - ${median[truth-p50]}" us
        [[ $kind == sleep ]] || continue
        interleave latency truth-p99 perf-p99
        result "  p99" "${median[perf-p99]} / ${median[truth-p99]}" 'x own' '<= 1.5'
    done
done

#!/bin/bash
# The throughput that real servers keep while attached with stops, and under --budget.
# shellcheck source=bench/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tests/cli/servers.sh
. "$SOURCE_DIR/tests/cli/servers.sh"

LOAD_SECONDS=${LOAD_SECONDS:-2}

is_straced() {
    grep -qs attached tracer.err
}

# Prints the requests a second of $server.
throughput() {
    local pid_name=${server}_pid tracer=
    rm -f tracer.err
    case $1 in
    strace)
        "$STRACE" -f -c -w -o /dev/null -p "${!pid_name} $(pgrep -d ' ' -P "${!pid_name}" || true)" 2>tracer.err &
        tracer=$!
        wait_until is_straced
        ;;
    lattrace) start_tracer -f -p "${!pid_name}" -o /dev/null ;;
    budget) start_tracer -f -p "${!pid_name}" -o /dev/null --budget 5 ;;
    esac
    "load_$server" "$LOAD_SECONDS"
    [[ -z $tracer ]] || { kill -TERM "$tracer" && wait "$tracer"; } 2>/dev/null || true
}

compare() { # SERVER GOAL [VARIANT...]
    server=$1
    "start_$server"
    interleave throughput untraced strace lattrace "${@:3}"
    result "$server ($(jq -n "${median[lattrace]} / ${median[untraced]} * 100 | round")% of untraced)" \
        "${median[lattrace]} / ${median[strace]}" 'x strace' ">= $2"
}

redis_reads() {
    redis-cli -p "$redis_port" info stats | awk -F: '/^total_reads_processed/ { print $2 + 0 }'
}

# Prints by what percentage the estimated reads of Redis differ from its own count.
estimate_error() {
    start_tracer -p "$redis_pid" -o run.json --budget 5
    local before after
    before=$(redis_reads)
    load_redis "$LOAD_SECONDS" >/dev/null
    after=$(redis_reads)
    stop_tracer
    query run.json "calls(\"read\") / $((after - before)) * 100 - 100 | fabs"
}

build_time() {
    local prefix=()
    case $1 in
    strace) prefix=("$STRACE" -f -c -w -o /dev/null) ;;
    lattrace) prefix=("$LATTRACE" -f -o /dev/null) ;;
    esac
    seconds "${prefix[@]}" make -B -j "$(nproc)" VPATH="$SOURCE_DIR/tests/fixtures" CFLAGS='-D_GNU_SOURCE -pthread' \
        harm_checker sandboxed selftimed torture workload
}

echo 'Throughput of servers, attached'
compare nginx 1
compare postgres 1
compare redis 2 budget
result 'redis with --budget 5' "${median[budget]} / ${median[untraced]} * 100" '% kept' '>= 90'
interleave estimate_error reads
result 'redis with --budget 5: estimated reads' "${median[reads]}" '% off' '<= 10'
interleave build_time strace lattrace
result 'a parallel build' "${median[strace]} / ${median[lattrace]}" 'x faster' '>= 1'

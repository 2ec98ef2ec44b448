#!/bin/bash
# --inline: the cost of a call beside bpftrace and strace, truth, pauses, and servers' throughput.
# shellcheck source=bench/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tests/cli/servers.sh
. "$SOURCE_DIR/tests/cli/servers.sh"

LOAD_SECONDS=${LOAD_SECONDS:-3}

# The usual histogram of latency by call. It needs tracefs, which gets a mount that only it sees.
start_bpftrace() {
    rm -f tracer.out
    # shellcheck disable=SC2016
    unshare --mount sh -c 'mount -t tracefs tracefs /sys/kernel/tracing; exec "$@"' sh \
        bpftrace -e 'BEGIN { printf("ready\n") }
        tracepoint:raw_syscalls:sys_enter /pid == $1/ { @start[tid] = nsecs }
        tracepoint:raw_syscalls:sys_exit /@start[tid]/ {
            @ns[args->id] = hist(nsecs - @start[tid]); delete(@start[tid]) }' "$target" \
        >tracer.out 2>&1 &
    tracer=$!
    own "$tracer"
    wait_until has_started_or_ended
}

has_started_or_ended() {
    grep -qs '^ready' tracer.out || has_ended "$tracer"
}

start_variant() {
    tracer=
    case $1 in
    selected) start_tracer --inline -f -o out.json -p "$target" ;;
    unselected) start_tracer --inline -e fsync -o out.json -p "$target" ;;
    bpftrace) start_bpftrace ;;
    strace)
        "$STRACE" -f -c -w -o /dev/null -p "$target" 2>tracer.err &
        tracer=$!
        own "$tracer"
        wait_until grep -qs attached tracer.err
        ;;
    esac
}

end_variant() {
    [[ -n $tracer ]] || return 0
    kill -TERM "$tracer" 2>/dev/null || true
    wait "$tracer" || true
}

# Prints what the inline_bench fixture measured of itself.
self_timed() { # VARIANT SCENARIO ARGUMENT
    start_target "$FIXTURES/inline_bench" "${@:2}"
    start_variant "$1"
    release_target
    wait "$target"
    end_variant
    tail -n 1 target.out
}

call_cost() {
    self_timed "$1" cost "$([[ $1 == strace ]] && echo 5 || echo 501)"
}

median_latency() {
    if [[ $1 == untraced ]]; then
        self_timed untraced latency "$bytes"
    else
        self_timed selected latency "$bytes" >/dev/null
        query out.json 'rows("pread64").p50_ns'
    fi
}

longest_pause() {
    start_target "$FIXTURES/inline_bench" pause
    release_target
    start_variant "$1"
    sleep 0.05
    end_variant
    release_target
    wait "$target"
    tail -n 1 target.out
}

throughput() {
    start_variant "$1"
    "load_$server" "$LOAD_SECONDS"
    end_variant
    [[ $1 == untraced ]] ||
        query out.json '.lost + ([.processes[] | select(.engine != "inline")] | length)' >>missed
}

bench_calls() {
    local variants=(untraced selected unselected) added
    ! command -v "$STRACE" >/dev/null || variants+=(strace)
    target=$$
    start_bpftrace
    has_ended "$tracer" || variants+=(bpftrace)
    end_variant
    interleave call_cost "${variants[@]}"
    added="(${median[selected]} - ${median[untraced]})"
    result 'added to a selected call' "$added" ns '< 60'
    result 'added to an unselected call' "${median[unselected]} - ${median[untraced]}" ns '< 3'
    [[ -z ${median[bpftrace]-} ]] ||
        result 'bpftrace adds' "(${median[bpftrace]} - ${median[untraced]}) / $added" 'x more' '>= 5'
    [[ -z ${median[strace]-} ]] ||
        result 'strace adds' "(${median[strace]} - ${median[untraced]}) / $added" 'x more' '> 100'
}

bench_truth() {
    for bytes in 1 65536 1048576; do
        interleave median_latency untraced selected
        result "error in the median read of $bytes bytes" \
            "${median[selected]} - ${median[untraced]} | fabs" ns \
            "<= $(jq -n "[100, ${median[untraced]} * 0.05] | max | round")"
    done
}

bench_pauses() {
    interleave longest_pause untraced selected
    result 'longest pause, untraced' "${median[untraced]} / 1e6" ms
    result 'longest pause in an attach and a detach' "${median[selected]} / 1e6" ms '< 20'
}

bench_servers() {
    local pid
    for server in redis nginx postgres; do
        "start_$server"
        pid=${server}_pid
        target=${!pid}
        rm -f missed
        interleave throughput untraced selected
        result "$server keeps" "100 * ${median[selected]} / ${median[untraced]}" % '>= 95'
        result "$server: calls lost and processes with stops" "$(jq -s add missed)" '' '== 0'
        disown "$target"
        kill_tree "$target"
    done
}

echo '--inline'
for part in ${PARTS:-calls truth pauses servers}; do
    "bench_$part"
done

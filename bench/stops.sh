#!/bin/bash
# What tracing with stops costs small programs, beside `strace -f -c -w`.
# shellcheck source=bench/lib.sh
. "$(dirname "$0")/lib.sh"

WORKLOAD=$FIXTURES/workload

# Prints the microseconds that each call of `workload timed-threads PARKED BUSY CALLS` takes.
call_cost() {
    local prefix=() count=$((shape[2]))
    case $1 in
    strace) prefix=("$STRACE" -f -c -w -o /dev/null) ;;
    lattrace) prefix=("$LATTRACE" -q -f -o /dev/null) ;;
    filtered) prefix=("$LATTRACE" -q -f -o /dev/null -e fsync) ;;
    esac
    "${pin[@]}" "${prefix[@]}" "$WORKLOAD" timed-threads "${shape[@]}" </dev/null |
        awk -v calls=$((count * shape[1])) 'NR == 2 { print $1 / calls / 1000 }'
}

against_strace() { # LABEL GOAL PARKED BUSY CALLS
    shape=("${@:3}")
    interleave call_cost strace lattrace
    result "$1 ($(printf %.0f "${median[lattrace]}") us a call)" \
        "${median[strace]} / ${median[lattrace]}" 'x faster' ">= $2"
}

echo "Calls that do nothing, beside $("$STRACE" -V | head -n 1)"
pin=()
against_strace 'one busy thread' 2 0 1 10000
against_strace 'one busy among 2,000 parked' 6 2000 1 5000
against_strace 'four busy threads' 1.2 0 4 8000
pin=(taskset -c 0)
against_strace 'on one core' 1 0 1 20000
pin=()
for ((cpu = 0; cpu < $(nproc); cpu++)); do
    sh -c 'while :; do :; done' &
    own $!
    disown
done
against_strace 'on a saturated host' 1 0 1 10000
end_owned
owned=()

shape=(0 1 3000000)
interleave call_cost untraced filtered
result 'an unselected call under the filter' "${median[filtered]} / ${median[untraced]}" 'x untraced' '<= 1.5'

start_up() {
    if [[ $1 == bare ]]; then seconds /bin/true; else seconds "$LATTRACE" /bin/true; fi
}

attach_time() {
    start_target "$WORKLOAD" timed-threads 2000 1 1
    local start=$EPOCHREALTIME
    mkfifo notices
    "$LATTRACE" -p "$target" -o /dev/null 2>notices &
    { read -r _ && jq -n "$EPOCHREALTIME - $start" && awk '/VmHWM/ { print $2 }' "/proc/$!/status" >peak; } <notices
    release_target
    wait $! "$target"
    rm notices
}

# Prints lattrace's peak memory in KiB after so many calls.
peak_memory() {
    "$LATTRACE" -q -f -o /dev/null bash -c "$WORKLOAD threads 4 $(($1 / 4)); grep VmHWM /proc/\$PPID/status" | tr -dc 0-9
}

echo 'Starting, attaching and memory'
ROUNDS=21 interleave start_up bare traced
result 'lattrace true' "(${median[traced]} - ${median[bare]}) * 1000" 'ms more' '< 15'
interleave attach_time attach
result 'attaching to 2,000 threads' "${median[attach]}" s '< 0.3'
result 'memory with 2,000 threads' "$(<peak) / 1024" MiB '< 32'
start_target "$WORKLOAD" busy-among 20000
one_second() {
    seconds "$LATTRACE" -p "$target" --for 1 -o /dev/null
}
ROUNDS=3 interleave one_second huge
result '--for 1 on 20,000 threads' "${median[huge]}" s '< 5'
end_owned
many=${MANY_CALLS:-1000000}
result "memory after $many calls" "$(peak_memory "$many") / $(peak_memory 100000)" 'x 100,000' '<= 1.05'

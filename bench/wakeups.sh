#!/bin/bash
# --wakeups against each thread's own measure of its lateness, traced and untraced.
# shellcheck source=bench/lib.sh
. "$(dirname "$0")/lib.sh"

TIMED_WAITS=$FIXTURES/timed_waits
exec </dev/null

# Runs the fixture untraced and traced, and prints one figure of lateness in microseconds.
lateness() { # untraced|own|reported, with $figure, and $workload to run
    if [[ $1 == untraced ]]; then
        "${workload[@]}" | tail -1 | jq ".$figure / 1000"
    elif [[ $1 == own ]]; then
        "$LATTRACE" -q --wakeups -o run.json "${workload[@]}" | tail -1 | jq ".$figure / 1000"
    else
        jq ".processes[0].wakeups[0].$figure / 1000" run.json
    fi
}

compare() { # LABEL
    interleave lateness untraced own reported
    local reference goal
    for reference in own untraced; do
        goal=$(jq -n "[100, ${median[$reference]} / 10] | max | floor")
        result "$1, against ${reference/own/its own}" \
            "${median[reported]} - ${median[$reference]} | fabs" "us off" "<= $goal"
    done
}

echo "--wakeups"
figure=p50_ns
for kind in relative absolute futex condition poll select epoll timerfd polled-timerfd; do
    workload=("$TIMED_WAITS" wait "$kind" 50 2)
    compare "median of $kind"
done

if ! chrt --fifo 1 true 2>/dev/null; then
    echo "  beside a hog: skipped, as real-time scheduling is refused"
    exit
fi
cpu=$(sed -n 's/^Cpus_allowed_list:.*[^0-9]//p' /proc/self/status)
taskset -c "$cpu" chrt --fifo 50 "$TIMED_WAITS" hog 1000 12 50 >/dev/null &
own $!
disown
figure=max_ns
workload=(taskset -c "$cpu" chrt --rr 10 "$TIMED_WAITS" wait absolute 250 1)
compare "worst beside a 12 ms hog"

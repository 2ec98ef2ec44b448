#!/usr/bin/env bash
# --cpu at its default rate: what it costs, and how far its shares are from the truth.
# shellcheck source=bench/lib.sh
. "$(dirname "$0")/lib.sh"

BURNER=$FIXTURES/burner
PROFILE=("$LATTRACE" -q -f --cpu -o cpu.folded)

measure() {
    case $1 in
    plain) "${workload[@]}" ;;
    sampled) "${PROFILE[@]}" "${workload[@]}" ;;
    esac | cut -d" " -f1
}

cost() { # LABEL COMMAND...
    workload=("${@:2}")
    interleave measure plain sampled
    result "$1" "100 * (${median[sampled]} / ${median[plain]} - 1)" '% slower' '< 3'
}

# Prints "PERCENT FUNCTION" for self time in user code.
own_shares() {
    awk '{ time = $NF; sub(/ [0-9]+$/, ""); sub(/.*;/, "") }
        !/^sys_/ { self[$0] += time; total += time }
        END { for (name in self) print 100 * self[name] / total, name }' cpu.folded
}

largest_gap() { # FILE FILE
    awk '{ gap[$2] += FNR == NR ? $1 : -$1 }
        END { for (name in gap) most = gap[name] ^ 2 > most ? gap[name] ^ 2 : most
              print sqrt(most) }' "$@"
}

echo "CPU profile"
cost 'computing' "$BURNER" work 1500000000 0
cost 'making null calls' "$BURNER" chatter 12000000
cost 'computing beside 2,000 parked threads' "$BURNER" work 1500000000 2000

"${PROFILE[@]}" "$BURNER" split 4000 >/dev/null
printf '60 heavy\n30 medium\n10 light\n' >expected
result 'largest error in a known split' "$(largest_gap expected <(own_shares))" points '<= 5'

# The shell's symbols are exported, so that both tools can name them.
# shellcheck disable=SC2016
workload=(bash -c 'for ((i = 0; i < 1000000; i++)); do text=${i//1/x}; done')
if perf record -q -e cpu-clock:u -o perf.data "${workload[@]}" 2>/dev/null; then
    perf report -i perf.data --stdio --sort symbol 2>/dev/null |
        awk '$2 == "[.]" && $3 !~ /^0x/ { print $1 + 0, $3 }' >expected
    "${PROFILE[@]}" "${workload[@]}"
    result 'largest gap from perf record, on bash' \
        "$(largest_gap expected <(own_shares | grep -v '+0x'))" points '<= 5'
else
    echo "  perf record does not run here"
fi

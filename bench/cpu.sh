#!/usr/bin/env bash
# --cpu at its default rate: what it costs, and how far its shares are from the truth.
# shellcheck source=bench/lib.sh
. "$(dirname "$0")/lib.sh"

BURNER=$FIXTURES/burner
PROFILE=("$LATTRACE" -q -f --cpu -o cpu.folded)
declare -A SUFFIX=([usual]="" [ptrace]=", ptrace alone")
# The filter that refuses perf events has a cost of its own.
declare -A BASELINE=([usual]=plain [ptrace]=filtered)

measure() {
    case $1 in
    plain) "${workload[@]}" ;;
    usual) "${PROFILE[@]}" "${workload[@]}" ;;
    filtered) "$FIXTURES/fail_syscalls" perf "${workload[@]}" ;;
    ptrace) "$FIXTURES/fail_syscalls" perf "${PROFILE[@]}" "${workload[@]}" ;;
    esac | cut -d' ' -f1
}

cost() { # LABEL COMMAND...
    local variant
    workload=("${@:2}")
    interleave measure plain usual filtered ptrace
    for variant in usual ptrace; do
        result "$1${SUFFIX[$variant]}" \
            "100 * (${median[$variant]} / ${median[${BASELINE[$variant]}]} - 1)" '% slower' '< 3'
    done
}

# Prints "PERCENT FUNCTION" for self time in user code.
own_shares() {
    awk '{ time = $NF; sub(/ [0-9]+$/, ""); sub(/.*;/, "") }
        !/^(sys_|system call|faults and|\[kernel)/ { self[$0] += time; total += time }
        END { for (name in self) print 100 * self[name] / total, name }' cpu.folded
}

largest_gap() { # FILE FILE
    awk '{ gap[$2] += FNR == NR ? $1 : -$1 }
        END { for (name in gap) most = gap[name] ^ 2 > most ? gap[name] ^ 2 : most
              print sqrt(most) }' "$@"
}

accuracy() { # LABEL, with workload and the file "expected"
    local variant
    for variant in usual ptrace; do
        measure $variant >/dev/null
        result "$1${SUFFIX[$variant]}" "$(largest_gap expected <(own_shares | grep -v '+0x'))" \
            points '<= 5'
    done
}

echo "CPU profile"
cost 'computing' "$BURNER" work 1000000000 0
cost 'making null calls' "$BURNER" chatter 8000000
cost 'beside 2,000 parked threads' "$BURNER" work 1000000000 2000

workload=("$BURNER" split 3000)
printf '60 heavy\n30 medium\n10 light\n' >expected
accuracy 'error in a known split'

# The shell's symbols are exported, so that both tools can name them.
# shellcheck disable=SC2016
workload=(bash -c 'for ((i = 0; i < 700000; i++)); do text=${i//1/x}; done')
if perf record -q -e cpu-clock:u -o perf.data "${workload[@]}" 2>/dev/null; then
    perf report -i perf.data --stdio --sort symbol 2>/dev/null |
        awk '$2 == "[.]" && $3 !~ /^0x/ { sub(/^cfree@.*/, "free", $3); print $1 + 0, $3 }' >expected
    accuracy 'gap from perf record on bash'
else
    echo "  perf record does not run here"
fi

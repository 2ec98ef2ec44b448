# shellcheck shell=bash
# Source this, define functions named test_*, and call run_tests. Each runs under `set -e` in an
# empty directory of its own. `FILE.test NAME...` runs only those.

SOURCE_DIR=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
BUILD_DIR=${BUILD_DIR:-$SOURCE_DIR}
LATTRACE=${LATTRACE:-$BUILD_DIR/lattrace}
FIXTURES=$BUILD_DIR/tests/fixtures
PATIENCE=${PATIENCE:-30} # seconds that wait_until waits
export SOURCE_DIR LATTRACE FIXTURES

fail() {
    echo "$*" >&2
    exit 1
}

# Decide from the host and the build alone, never from what lattrace does. See .ci/expected-skips.
skip() {
    echo "$*" >"$scratch/.skipped"
    exit 0
}

need_program() {
    command -v "$1" >/dev/null || skip "$1 is not installed"
}

need_root() {
    ((EUID == 0)) || skip "needs root"
}

need_library() { # NAME, as in config.h
    grep -qs "define HAVE_${1^^} 1" "$BUILD_DIR/config.h" || skip "built without $1"
}

YAMA_SCOPE=0
[[ ! -r /proc/sys/kernel/yama/ptrace_scope ]] || YAMA_SCOPE=$(</proc/sys/kernel/yama/ptrace_scope)

need_yama_below() { # SCOPE WHAT
    ((YAMA_SCOPE < $1)) || skip "Yama scope $YAMA_SCOPE forbids $2"
}

# Yama lets an ordinary user trace only descendants of the tracer.
need_attach() {
    need_yama_below $((EUID == 0 ? 3 : 1)) attaching
}

need_user_attach() {
    need_yama_below 1 "an ordinary user to attach"
}

need_user_launch() {
    need_yama_below 2 "an ordinary user to trace"
}

need_seccomp() {
    "$FIXTURES/fail_syscalls" perf true || skip "this kernel has no seccomp"
}

has_schedstat() {
    grep -qs ' [1-9]' /proc/self/schedstat
}

need_inline_host() {
    need_library Zydis
    printf '4.7\n%s\n' "$(uname -r)" | sort -CV || skip "--inline needs Linux 4.7"
    grep -qsx tsc /sys/devices/system/clocksource/clocksource0/current_clocksource ||
        grep -qw nonstop_tsc /proc/cpuinfo || skip "the CPU has no invariant cycle counter"
    ! grep -q '^Seccomp:.[12]' /proc/self/status || skip "the tests run under a seccomp filter"
}

is_sanitized() {
    grep -qa __asan_init "$LATTRACE"
}

need_plain_build() {
    ! is_sanitized || skip "a sanitizer gets in the way"
}

# Prints a number of repetitions, or a twentieth of it in an emulator.
scaled() {
    echo $((${EMULATED:-0} ? $1 / 20 : $1))
}

assert_equal() { # ACTUAL EXPECTED
    [[ $1 == "$2" ]] || fail "got '$1', expected '$2'"
}

assert_match() { # FILE REGEX
    grep -Eq -- "$2" "$1" || fail "no /$2/ in $1:"$'\n'"$(head -c 4000 "$1")"
}

assert_no_match() { # FILE REGEX
    ! grep -Eq -- "$2" "$1" || fail "unwanted /$2/ in $1:"$'\n'"$(head -c 4000 "$1")"
}

assert_status() { # STATUS COMMAND...
    local status=0
    "${@:2}" || status=$?
    ((status == $1)) || fail "status $status, expected $1: ${*:2}"
}

# jq, with rows(NAME) for the syscall rows of that name and sum(NAME; FIELD) over them.
query() { # FILE FILTER
    # shellcheck disable=SC2016
    jq -r 'def rows($name): .processes[].syscalls[] | select(.name == $name);
        def sum($name; field): [rows($name) | field] | add // 0;
        def calls($name): sum($name; .calls);'"$2" "$1"
}

assert_json() { # FILE FILTER
    [[ $(query "$1" "$2") == true ]] || fail "not true of $1: $2"$'\n'"$(
        jq -c 'del(.. | .histogram?)' "$1" | head -c 4000
    )"
}

wait_until() { # COMMAND...
    local deadline=$((SECONDS + PATIENCE))
    until "$@"; do
        ((SECONDS < deadline)) || fail "gave up waiting for: $*"
        sleep 0.01
    done
}

has_state() { # PID LETTERS
    grep -Eqs "^State:.[$2]" "/proc/$1/status"
}

has_ended() { # PID
    ! has_state "$1" RSDTtI
}

birth_of() { # PID
    local stat fields
    read -r stat 2>/dev/null <"/proc/$1/stat" || return 0
    read -ra fields <<<"${stat##*) }"
    echo "${fields[19]}"
}

# Has PID and its descendants killed when the test ends, unless the pid is another's by then.
own() {
    owned+=("$1:$(birth_of "$1")")
}

kill_tree() {
    local child
    kill -STOP "$1" 2>/dev/null || return 0
    for child in $(cat "/proc/$1"/task/*/children 2>/dev/null || pgrep -P "$1"); do
        kill_tree "$child"
    done
    kill -KILL "$1" 2>/dev/null || true
}

end_owned() {
    local entry
    for entry in "${owned[@]}"; do
        [[ $(birth_of "${entry%:*}") != "${entry#*:}" ]] || kill_tree "${entry%:*}"
    done
}

# Prefix for a command that should run without privileges. Give it copies made by `share`.
AS_USER=()
# shellcheck disable=SC2034
((EUID != 0)) || AS_USER=(setpriv --reuid=65534 --regid=65534 --clear-groups)

# Copies programs to the test's directory and opens that to all, as the build's may be private.
share() {
    cp "$@" .
    chmod 777 .
}

# Starts a program that prints "ready" and then reads its input. Sets $target.
start_target() {
    # wrk fails if it inherits many descriptors.
    if [[ -n ${target_input-} ]] && has_ended "${input_reader-}"; then
        exec {target_input}>&-
    fi
    rm -f target.in target.out
    mkfifo target.in
    exec {target_input}<>target.in
    "$@" <target.in >target.out {target_input}>&- &
    target=$! input_reader=$!
    own "$target"
    wait_until grep -qs '^ready' target.out
}

release_target() {
    echo >&"$target_input"
}

# Starts lattrace and waits until it is tracing. Sets $tracer.
start_tracer() {
    need_attach
    rm -f tracer.err
    "$LATTRACE" "$@" >tracer.out 2>tracer.err &
    tracer=$!
    own "$tracer"
    wait_until is_tracing
}

is_tracing() {
    grep -qs '^lattrace: tracing ' tracer.err && return
    ! has_ended "$tracer" || assert_match tracer.err '^lattrace: tracing '
    return 1
}

# Waits for a child to end by itself, with status 0.
finish() {
    wait_until has_ended "$1"
    assert_status 0 wait "$1"
}

stop_tracer() {
    kill -TERM "$tracer"
    finish "$tracer"
}

run_tests() {
    local names=("$@") number=0 name scratch status failures=0
    ((${#names[@]})) || mapfile -t names < <(compgen -A function test_)
    echo "1..${#names[@]}"
    for name in "${names[@]}"; do
        scratch=$(mktemp -d)
        (
            set -eE
            owned=()
            trap 'echo "line $LINENO failed: $BASH_COMMAND" >&2' ERR
            trap end_owned EXIT
            cd "$scratch"
            "$name"
        ) >"$scratch.log" 2>&1 </dev/null
        status=$?
        number=$((number + 1))
        name=${name#test_}
        if ((status != 0)); then
            failures=$((failures + 1))
            echo "not ok $number - ${name//_/ }"
            cat "$scratch.log" "$scratch/tracer.err" 2>/dev/null | sed 's/^/# /'
        elif [[ -e $scratch/.skipped ]]; then
            echo "ok $number - ${name//_/ } # SKIP $(<"$scratch/.skipped")"
        else
            echo "ok $number - ${name//_/ }"
        fi
        rm -rf "$scratch" "$scratch.log"
    done
    ((failures == 0))
}

# shellcheck shell=bash
# Real servers on loopback, for tests and benchmarks. Source lib.sh first. For NAME in nginx,
# postgres, redis and smbd:
#
#   start_NAME          in ./NAME/, until it serves; sets $NAME_pid and $NAME_port; `own`s it
#   load_NAME SECONDS   clients, in the foreground; fails if a request does; prints requests a second
#   NAME_serves         one request
#   start_load NAME     load_NAME in the background, until the test ends; sets $load_pid
#
# shellcheck disable=SC2034

PATH=$PATH:/usr/sbin:$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)

# A port below the ephemeral range that no socket uses.
free_port() {
    local port
    while port=$((10000 + SRANDOM % 20000)); do
        grep -qs "$(printf ':%04X ' $port)" /proc/net/{tcp,tcp6} || break
    done
    echo $port
}

# Debian's servers drop root, and must still reach their files.
server_directory() { # NAME
    chmod a+x .
    mkdir -m 777 "$1"
}

start_load() { # NAME
    "load_$1" 600 >"$1.load" 2>&1 &
    load_pid=$!
    own $load_pid
}

http_get() { # PORT PATH
    local connection status
    exec {connection}<>"/dev/tcp/127.0.0.1/$1" || return
    printf 'GET %s HTTP/1.0\r\n\r\n' "$2" >&$connection
    read -r _ status _ <&$connection
    exec {connection}>&-
    [[ $status == 200 ]]
} 2>/dev/null

# Sets $started.
run_nginx() { # DIRECTORY WORKERS HTTP_CONFIGURATION
    need_program nginx
    server_directory "$1"
    head -c 1024 /dev/zero >"$1/index.html"
    cat >"$1/nginx.conf" <<END
daemon off; worker_processes $2; pid nginx.pid;
events {}
http {
    access_log off; root .; keepalive_requests 1000000;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    $3
}
END
    nginx -p "$PWD/$1" -c nginx.conf -e stderr >"$1/log" 2>&1 &
    started=$!
    own $started
    wait_until has_children $started "$2"
}

has_children() { # PID COUNT
    (($(pgrep -c -P "$1") >= $2))
}

# Serves a file of 1 KiB, with $NGINX_WORKERS workers.
start_nginx() {
    nginx_port=$(free_port)
    run_nginx nginx "${NGINX_WORKERS:-2}" "server { listen 127.0.0.1:$nginx_port; }"
    nginx_pid=$started
    wait_until nginx_serves
}

# In place of start_nginx: a proxy that takes turns between two upstreams. The one on $slow_port
# answers 20 requests a second, and the one on $fast_port at once.
start_nginx_proxy() {
    nginx_port=$(free_port) fast_port=$(free_port) slow_port=$(free_port)
    run_nginx upstreams 1 "
        limit_req_zone \$server_port zone=slow:1m rate=20r/s;
        server { listen 127.0.0.1:$fast_port; }
        server { listen 127.0.0.1:$slow_port; limit_req zone=slow burst=1000;
                 error_log stderr error; }"
    run_nginx nginx "${NGINX_WORKERS:-2}" "
        upstream both { server 127.0.0.1:$fast_port; server 127.0.0.1:$slow_port; }
        server { listen 127.0.0.1:$nginx_port; location / { proxy_pass http://both; } }"
    nginx_pid=$started
    wait_until nginx_serves
}

nginx_serves() {
    http_get "$nginx_port" /index.html
}

load_nginx() {
    need_program wrk
    wrk -t 1 -c "${CLIENTS:-8}" -d "$1" --timeout 30 "http://127.0.0.1:$nginx_port/index.html" |
        awk '/Non-2xx|Socket errors/ { print >"/dev/stderr"; bad = 1 }
             /^Requests.sec/ { print $2; done = 1 } END { exit bad || !done }'
}

# With pgbench's tables. Arguments go to postgres. PostgreSQL refuses to run as root.
# shellcheck disable=SC2120
start_postgres() {
    need_program initdb
    need_program pgbench
    postgres_port=$(free_port)
    export PGHOST=127.0.0.1 PGPORT=$postgres_port PGUSER=app PGDATABASE=postgres
    server_directory postgres
    "${AS_USER[@]}" initdb --no-sync --no-locale -A trust -U app postgres/data >postgres/log 2>&1 ||
        fail "$(<postgres/log)"
    "${AS_USER[@]}" postgres -D postgres/data -h 127.0.0.1 -k '' \
        -c dynamic_shared_memory_type=mmap "$@" >postgres/log 2>&1 &
    postgres_pid=$!
    own $postgres_pid
    wait_until pg_isready -q
    forget_postgres_segment
    pgbench -i -q -I dtGp >>postgres/log 2>&1 || fail "$(<postgres/log)"
}

# A killed server would leave its System V segment behind. Marked now, it goes with the server.
forget_postgres_segment() {
    ipcrm -m "$(awk 'NR == 7 { print $2 }' postgres/data/postmaster.pid)"
}

postgres_serves() {
    [[ $(psql -XAtc 'select count(*) from pgbench_branches') == 1 ]]
}

# Further arguments go to pgbench. By default each client commits, and none waits for another's row.
load_postgres() {
    local options=("${@:2}")
    ((${#options[@]})) || options=(-N)
    pgbench -n -c "${CLIENTS:-4}" -T "$1" "${options[@]}" |
        awk '/^number of failed/ && $5 > 0 { bad = 1 } /^tps/ { print $3; done = 1 }
             END { exit bad || !done }'
    ((PIPESTATUS[0] == 0 && PIPESTATUS[1] == 0))
}

start_redis() {
    need_program redis-server
    redis_port=$(free_port)
    server_directory redis
    redis-server --bind 127.0.0.1 --port "$redis_port" --dir redis --save '' >redis/log 2>&1 &
    redis_pid=$!
    own $redis_pid
    wait_until redis_serves
}

redis_serves() {
    [[ $(redis-cli -p "$redis_port" ping 2>/dev/null) == PONG ]]
}

redis_requests() {
    redis-cli -p "$redis_port" info stats | awk -F: '/^total_commands_processed/ { print $2 + 0 }'
}

# redis-benchmark runs for a count, never for a time, so the server's own count gives the rate.
load_redis() {
    local before status=0
    before=$(redis_requests)
    timeout --foreground "$1" redis-benchmark -p "$redis_port" -c "${CLIENTS:-50}" -n 2000000000 -t get -q \
        >/dev/null || status=$?
    ((status == 124)) && jq -n "($(redis_requests) - $before) / $1"
}

# Shares smbd/share as //127.0.0.1/share, to guests.
start_smbd() {
    need_program smbd
    need_program smbclient
    smbd_port=$(free_port)
    server_directory smbd
    mkdir -m 777 smbd/share
    mkdir -m 755 smbd/state
    head -c 4M /dev/zero >smbd/upload
    local state=$PWD/smbd/state
    cat >smbd/smb.conf <<END
[global]
smb ports = $smbd_port
interfaces = 127.0.0.1
bind interfaces only = yes
server role = standalone server
map to guest = bad user
guest account = $("${AS_USER[@]}" id -un)
load printers = no
disable spoolss = yes
disable netbios = yes
log file = $state/log
private dir = $state
lock directory = $state
state directory = $state
cache directory = $state
pid directory = $state
ncalrpc dir = $state/rpc
[share]
path = $PWD/smbd/share
guest ok = yes
read only = no
END
    # It signals its whole process group as it ends, so it must lead its own.
    setsid smbd -F --no-process-group -s smbd/smb.conf -l "$state" >smbd/log 2>&1 </dev/null &
    smbd_pid=$!
    smb_client=(smbclient -s smbd/smb.conf -N -p "$smbd_port" //127.0.0.1/share)
    own $smbd_pid
    wait_until smbd_serves
}

smbd_serves() {
    "${smb_client[@]}" -c ls >/dev/null 2>&1
}

# One connection that writes a file of 4 MiB and reads it back, over and over.
load_smbd() {
    { timeout --foreground "$1" yes $'put smbd/upload file\nget file /dev/null' || true; } |
        { timeout --foreground "$1" "${smb_client[@]}" || true; } 2>&1 |
        awk -v seconds="$1" '/NT_STATUS/ { print >"/dev/stderr"; bad = 1 }
            /^(put|get)ting file/ { done++ } END { print done / seconds; exit bad || !done }'
}

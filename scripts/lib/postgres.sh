# shellcheck shell=bash disable=SC2154
# Starts one PostgreSQL server. Reads home, port, password, tls and benchmark from the caller.

# PostgreSQL refuses to run as root.
unprivileged() {
  if ((EUID == 0)); then
    setpriv --reuid "${account:-nobody}" --regid "$(id -g "${account:-nobody}")" --clear-groups "$@"
  else
    "$@"
  fi
}

postgres_settings() {
  cat <<SETTINGS
listen_addresses = '127.0.0.1'
port = $port
unix_socket_directories = '$home'
external_pid_file = '$home/pid'
wal_level = logical
SETTINGS
  if $benchmark; then
    cat <<SETTINGS
shared_buffers = 2GB
max_wal_size = 8GB
SETTINGS
  else
    cat <<SETTINGS
timezone = 'Asia/Kolkata'
max_connections = 300
max_replication_slots = 100
max_wal_senders = 100
max_prepared_transactions = 10
fsync = off
full_page_writes = off
jit = off
ssl = on
ssl_ca_file = '$home/ca.crt'
ssl_cert_file = '$home/server.crt'
ssl_key_file = '$home/server.key'
SETTINGS
  fi
}

# start_postgres INITDB PG_CTL PSQL
start_postgres() {
  local initdb=$1 pg_ctl=$2 psql=$3
  echo "$password" >"$home/password"
  $benchmark || cp "$tls"/{ca.crt,server.crt,server.key} "$home"
  if ((EUID == 0)); then chown -R nobody "$home"; fi
  cd "$home" || return

  unprivileged "$initdb" --pgdata data --username rowferry --pwfile password --auth scram-sha-256 \
    --encoding UTF8 --locale C.UTF-8 --no-sync
  postgres_settings >>data/postgresql.conf
  cat >data/pg_hba.conf <<RULES
hostssl all         rowferry_certificate 127.0.0.1/32 cert
host    all         rowferry_certificate 127.0.0.1/32 reject
host    all         all                  127.0.0.1/32 scram-sha-256
host    replication all                  127.0.0.1/32 scram-sha-256
local   all         all                               scram-sha-256
RULES
  local command=("$pg_ctl" --pgdata "$home/data" --log "$home/server.log" --wait start)
  printf '%s\n' "${command[@]}" >"command"
  unprivileged "${command[@]}"
  PGPASSWORD=$password "$psql" -X -h "$home" -p "$port" -U rowferry -d postgres -v ON_ERROR_STOP=1 \
    -c 'CREATE DATABASE rowferry' -c 'CREATE ROLE rowferry_certificate LOGIN SUPERUSER'

  publish "postgres://rowferry:$password@127.0.0.1:$port/rowferry" "$psql" "$home"
}

# start_standby PG_BASEBACKUP PG_CTL: a hot standby of the server that was just started. It cancels a
# conflicting query at once.
start_standby() {
  local standby=$home/standby primary_port=$port port
  port=$(free_ports 1)
  unprivileged mkdir "$standby"
  PGPASSWORD=$password unprivileged "$1" --pgdata "$standby/data" --host 127.0.0.1 --port "$primary_port" \
    --username rowferry --write-recovery-conf --checkpoint fast --no-sync --create-slot --slot standby
  cat >>"$standby/data/postgresql.conf" <<SETTINGS
port = $port
external_pid_file = '$standby/pid'
max_standby_streaming_delay = 0
SETTINGS
  unprivileged "$2" --pgdata "$standby/data" --log "$home/standby.log" --wait start
  echo "export ROWFERRY_TEST_POSTGRES_REPLICATED_STANDBY_PORT=$port" >>"$home/env"
}

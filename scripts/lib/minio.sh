# shellcheck shell=bash disable=SC2154
# Starts MinIO, which stands in for S3. Reads home, port and password from the caller.

start_minio() {
  local bin
  bin=$(conda_programs minio minio-server minio-client)
  mkdir "$home/data"
  # For a restart: its client, and then its own command.
  printf '%s\n' "$bin/mc" env "HOME=$home" MINIO_UPDATE=off MINIO_BROWSER=off MINIO_CALLHOME_ENABLE=off \
    MINIO_DRIVE_SYNC=off MINIO_ROOT_USER=rowferry \
    setsid "$bin/minio" server --quiet --address "127.0.0.1:$port" "$home/data" >"$home/command"
  (umask 077 && echo "$password" >"$home/password")
  launch_minio
  publish "http://rowferry:$password@127.0.0.1:$port/" "$bin/mc" ""
}

launch_minio() {
  local command secret process
  mapfile -t command <"$home/command"
  secret=$(<"$home/password")
  MINIO_ROOT_PASSWORD=$secret "${command[@]:1}" &>>"$home/server.log" </dev/null &
  process=$!
  echo $process >"$home/pid"
  until MC_UPDATE=off MC_CONFIG_DIR=$home/mc MC_HOST_store=http://rowferry:$secret@${command[-2]} \
    "${command[0]}" --quiet ls store; do
    kill -0 $process || return
    sleep 0.1
  done
}

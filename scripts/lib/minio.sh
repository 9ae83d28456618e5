# shellcheck shell=bash disable=SC2154
# Starts MinIO, which stands in for S3. Reads home, port and password from the caller.

start_minio() {
  local bin
  bin=$(conda_programs minio minio-server minio-client)
  mkdir "$home/data"
  HOME=$home MINIO_UPDATE=off MINIO_BROWSER=off MINIO_CALLHOME_ENABLE=off MINIO_DRIVE_SYNC=off \
    MINIO_ROOT_USER=rowferry MINIO_ROOT_PASSWORD=$password \
    setsid "$bin/minio" server --quiet --address "127.0.0.1:$port" "$home/data" &>"$home/server.log" </dev/null &
  echo $! >"$home/pid"
  MC_UPDATE=off MC_CONFIG_DIR=$home/mc MC_HOST_store=http://rowferry:$password@127.0.0.1:$port \
    timeout 120 "$bin/mc" --quiet ready store
  publish "http://rowferry:$password@127.0.0.1:$port/" "$bin/mc" ""
}

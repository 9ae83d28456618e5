# shellcheck shell=bash disable=SC2154
# Starts one MongoDB server. Reads home, port, password, tls and benchmark from the caller.

# start_mongodb REPLICATED
start_mongodb() {
  local replicated=$1 bin
  bin=$(conda_programs mongodb-8 mongodb=8 pymongo)
  local options=(--dbpath "$home/data" --bind_ip 127.0.0.1 --port "$port" --nounixsocket --auth
    --pidfilepath "$home/pid" --logpath "$home/server.log" --setParameter diagnosticDataCollectionEnabled=false)
  mkdir "$home/data"
  if $replicated; then
    (umask 077 && echo "$password" >"$home/key")
    options+=(--replSet rowferry --keyFile "$home/key" --oplogSize 990)
  fi
  if $benchmark; then
    options+=(--wiredTigerCacheSizeGB 2)
  else
    (umask 077 && cat "$tls/server.crt" "$tls/server.key" >"$home/server.pem")
    options+=(--wiredTigerCacheSizeGB 0.5 --setParameter scramSHA256IterationCount=5000
      --setParameter enableTestCommands=1 --tlsMode allowTLS --tlsCertificateKeyFile "$home/server.pem"
      --tlsCAFile "$tls/ca.crt" --tlsAllowConnectionsWithoutCertificates)
  fi
  # For a restart: four words that wait for the server, and then its own command.
  printf '%s\n' "$bin/python" -I "$library/mongodb.py" "$port" "$bin/mongod" "${options[@]}" >"$home/command"
  "$bin/mongod" "${options[@]}" </dev/null &
  MONGODB_PASSWORD=$password "$bin/python" -I "$library/mongodb.py" "$port" "$replicated"
  publish "mongodb://rowferry:$password@127.0.0.1:$port/rowferry" "$bin/python" ""
}

# shellcheck shell=bash disable=SC2154
# Starts an SSH server that only forwards connections to loopback. Reads home and port from the caller.

start_ssh() {
  # Under root it runs as this account, since sshd takes nobody for a locked one on some systems.
  local account=daemon sshd ssh keygen user helper
  sshd=$(debian_program sshd openssh-server)
  ssh=$(debian_program ssh openssh-client)
  keygen=$(debian_program ssh-keygen openssh-client)
  user=$(unprivileged id -un)
  cd "$home" || return
  mkdir data
  "$keygen" -q -t ed25519 -N '' -f data/host_key
  "$keygen" -q -t ed25519 -N '' -f key
  echo "[127.0.0.1]:$port $(<data/host_key.pub)" >known_hosts
  cat >data/sshd_config <<SETTINGS
ListenAddress 127.0.0.1:$port
HostKey "$home/data/host_key"
AuthorizedKeysFile "$home/key.pub"
PidFile "$home/pid"
AuthenticationMethods publickey
StrictModes no
MaxStartups 100
PermitOpen 127.0.0.1:* 127.0.0.2:* localhost:*
AllowTcpForwarding local
ForceCommand /bin/false
SETTINGS
  # Recent versions are split into several programs, which an unpacked one must be shown.
  for helper in Session Auth; do
    if [[ $sshd == "$tools"/* && -x $tools/debian/usr/lib/openssh/sshd-${helper,} ]]; then
      echo "Sshd${helper}Path $tools/debian/usr/lib/openssh/sshd-${helper,}" >>data/sshd_config
    fi
  done
  cat >ssh_config <<SETTINGS
Host bastion
  HostName 127.0.0.1
  Port $port
  User $user
Host *
  IdentityFile "$home/key"
  IdentitiesOnly yes
  IdentityAgent none
  UserKnownHostsFile "$home/known_hosts"
  GlobalKnownHostsFile /dev/null
  UpdateHostKeys no
  KexAlgorithms curve25519-sha256
SETTINGS
  if ((EUID == 0)); then chown -R "$account" "$home"; fi
  unprivileged "$sshd" -f "$home/data/sshd_config" -E "$home/server.log"
  for _ in {1..200}; do [[ -s pid ]] || sleep 0.05; done
  [[ -s pid ]]
  printf 'export %s=%q\n' ROWFERRY_TEST_SSH "$user@127.0.0.1:$port" ROWFERRY_TEST_SSH_CLIENT "$ssh" \
    ROWFERRY_TEST_SSH_CONFIG "$home/ssh_config" >"$home/env"
}

#!/bin/sh
# Gives a lab's host its own system folders, and runs sshd there.
set -eu
dir=$1 address=$2 key=$3 socket=$4
if [ "$(readlink /proc/self/ns/mnt)" = "$(readlink "/proc/$PPID/ns/mnt")" ]; then
  echo 'This needs a mount namespace of its own.' >&2
  exit 1
fi
sshd=$(command -v sshd)
cp "$(dirname "$0")/systemctl" "$dir/ssh/systemctl"

for folder in /etc /usr/local /var; do
  layer=$dir/ssh/layers$folder
  mkdir -p "$layer/upper" "$layer/work"
  mount -n -t overlay overlay -o "lowerdir=$folder,upperdir=$layer/upper,workdir=$layer/work" "$folder"
done
mount -n -t tmpfs -o mode=755 tmpfs /run
mount -n -t tmpfs -o mode=700 tmpfs /root
mkdir -p /run/sshd /run/systemd/system /etc/starling-agent /etc/sudoers.d
[ -z "$socket" ] || ln -s "$socket" /run/docker.sock
install -D -m 755 "$dir/ssh/systemctl" /usr/local/sbin/systemctl
printf "STARLING_DATA_DIR='%s'\nSTARLING_SECRETS_DIR='%s'\n" "$dir/agent" "$dir/secrets" >/etc/starling-agent/agent.env

echo "127.0.0.1 localhost $(hostname)" >/etc/hosts
printf 'ops:x:4001:65534::/:/bin/sh\nguest:x:4002:65534::/:/bin/sh\n' >>/etc/passwd
printf 'root:*:1::::::\nops:*:1::::::\nguest:*:1::::::\n' >/etc/shadow
printf 'ops ALL=(ALL) NOPASSWD: ALL\nDefaults logfile=/var/log/sudo.log, loglinelen=0\n' >/etc/sudoers.d/lab
install -m 644 "$key" /etc/ssh/lab_keys

exec "$sshd" -D -e -f /dev/null -h "$dir/ssh/host_key" -o "ListenAddress=$address" -o PidFile=none \
  -o AuthorizedKeysFile=/etc/ssh/lab_keys -o StrictModes=no -o PasswordAuthentication=no

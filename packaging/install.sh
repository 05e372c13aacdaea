#!/bin/sh
# Installs the starling-agent beside this script as a systemd service. DESTDIR moves every path under another root.
set -eu

usage() {
  cat <<'END'
Usage: install.sh --server URL --join-token TOKEN [options]   Join a cluster
       install.sh [options]                                   Upgrade, or change settings
       install.sh --uninstall                                 Leave the cluster and remove the agent

Options are kept in /etc/starling-agent/agent.env. One that is not given stays as it was, and an empty one is unset.
  --server, --join-token, --data-dir, --config, --docker-host, --advertise-addr, --secrets-dir,
  --csi-plugin, --csi-dir, --experimental, --log-level
                        as for starling-agent, each with a value
  --https-proxy URL     HTTPS_PROXY for the agent
  --no-proxy HOSTS      NO_PROXY for the agent
  --ca-certs FILE       NODE_EXTRA_CA_CERTS for the agent, if a private authority signed the server's certificate
  --skip-check          install even if `starling-agent check` would fail
  --only-check          print what that check finds, and change nothing
  --stdin               read more options from standard input, each on a line as --name=value, which hides them from ps
  --wait SECONDS        wait until the node has joined, and then delete the join token from the settings
  --forget-token        only delete the join token from the settings
  --trial SECONDS       put the old agent and settings back after this long, unless `trial.sh keep` runs first

Containers keep running through an upgrade.
END
}

fail() {
  printf 'install.sh: %s\n' "$1" >&2
  exit 1
}

here=$(dirname "$0")
root=${DESTDIR:-}
service=starling-agent.service
binary=$root/usr/local/bin/starling-agent
unit=$root/etc/systemd/system/$service
settings=$root/etc/starling-agent/agent.env
newline='
'
# Lines of NAME='value', which systemd takes literally.
given=
plugins=
action=install
check=true
wait=
trial=

# Prints its input less the lines that set a variable.
without() {
  grep -v "^[[:space:]]*$1=" || true
}

give() {
  case $2 in *"'"* | *"$newline"*) fail "$flag cannot hold a single quote or a line break." ;; esac
  given=$(printf '%s\n' "$given" | without "$1" && printf "%s='%s'" "$1" "$2")
}

while [ $# -gt 0 ]; do
  flag=${1%%=*}
  case $1 in
    -h | --help) usage && exit ;;
    --uninstall) action=uninstall && shift && continue ;;
    --forget-token) action=forget && shift && continue ;;
    --only-check) action=check && shift && continue ;;
    --skip-check) check=false && shift && continue ;;
    --stdin)
      shift
      while IFS= read -r line || [ -n "$line" ]; do [ -z "$line" ] || set -- "$@" "$line"; done
      continue
      ;;
  esac
  case $flag in
    --https-proxy | --no-proxy | --wait | --trial) prefix= ;;
    --ca-certs) prefix=NODE_EXTRA_ ;;
    --server | --join-token | --data-dir | --config | --docker-host | --advertise-addr | --secrets-dir) prefix=STARLING_ ;;
    --csi-plugin | --csi-dir | --experimental | --log-level) prefix=STARLING_ ;;
    *) fail "unknown option $flag. See install.sh --help." ;;
  esac
  case $1 in
    *=*) value=${1#*=} ;;
    *)
      case ${2---} in --*) fail "$flag needs a value." ;; esac
      shift && value=$1
      ;;
  esac
  shift
  case $flag:$value in
    --wait: | --trial: | --wait:*[!0-9]* | --trial:*[!0-9]*) fail "$flag needs a number of seconds." ;;
    --wait:*) wait=$value && continue ;;
    --trial:*) trial=$value && continue ;;
    --config:[!/]* | --data-dir:[!/]* | --secrets-dir:[!/]* | --csi-dir:[!/]* | --ca-certs:[!/]*) value=$PWD/$value ;;
    --csi-plugin:*) plugins=${plugins:+$plugins,}$value && value=$plugins ;;
  esac
  give "$prefix$(printf '%s' "${flag#--}" | LC_ALL=C tr 'a-z-' 'A-Z_')" "$value"
done

[ -n "$root" ] || [ "$(id -u)" = 0 ] || fail 'run this as root.'
command -v systemctl >/dev/null || fail 'this host has no systemd. Run starling-agent under its own supervisor.'

# As the service would run it: with the settings in a file, and none from this shell.
agent() {
  env -i PATH="$PATH" STARLING_ENV_FILE="$1" "$2" "$3"
}

# With no restart, as the agent reads the token only to join.
forget_token() {
  sed -i '/^[[:space:]]*STARLING_JOIN_TOKEN=/d' "$settings"
}

node_id() (
  . "$settings"
  sed -n 's/.*"nodeId":"\([^"]*\)".*/\1/p' "${STARLING_DATA_DIR:-/var/lib/starling-agent}/identity.json" 2>/dev/null || true
)

is_on_trial() {
  [ -f "$root/etc/systemd/system/starling-agent-trial.service" ]
}

if [ $action = forget ]; then
  [ ! -f "$settings" ] || forget_token
  exit
fi

if [ $action = uninstall ]; then
  [ -f "$settings" ] || fail 'the agent is not installed.'
  if is_on_trial; then "$here/trial.sh" abandon; fi
  systemctl disable --now $service
  # Status 3 says that there is no node to take down.
  agent "$settings" "$binary" leave || [ $? = 3 ] || fail 'the agent is stopped, but not removed. Mend that, and retry.'
  rm -f "$binary" "$unit" "$settings"
  rmdir "$(dirname "$settings")" 2>/dev/null || true
  systemctl daemon-reload
  echo 'starling-agent is uninstalled.'
  exit
fi

version=$("$here/starling-agent" --version) ||
  fail "$here/starling-agent does not run here. Build it for this host's processor, with npm run build:agent."

draft=$(mktemp)
trap 'rm -f "$draft"' EXIT
kept=$(if [ -f "$settings" ]; then cat "$settings"; fi)
for name in $(printf '%s\n' "$given" | cut -d= -f1); do kept=$(printf '%s\n' "$kept" | without "$name"); done
printf '%s\n%s\n' "$kept" "$given" | grep -v -e '^$' -e "^[A-Z_]*=''$" >"$draft" || true
# The same settings in another order are no change.
if [ -f "$settings" ] && [ "$(sort "$draft")" = "$(grep -v '^$' "$settings" | sort)" ]; then cat "$settings" >"$draft"; fi

if [ $action = check ]; then
  agent "$draft" "$here/starling-agent" check 2>&1 || true
  exit
fi

if $check; then
  agent "$draft" "$here/starling-agent" check || fail 'nothing was changed. Mend what failed, or give --skip-check.'
fi

is_same() {
  cmp -s "$here/starling-agent" "$binary" && cmp -s "$here/$service" "$unit" && cmp -s "$draft" "$settings"
}

if [ -n "$trial" ] && [ -f "$binary" ] && { is_on_trial || ! is_same; }; then
  # The agent tells this to the cluster, which shows that it is the new one that runs.
  id=$(od -An -N8 -tx1 /dev/urandom | tr -d ' ')
  sed -i '/^STARLING_INSTALL_ID=/d' "$draft"
  echo "STARLING_INSTALL_ID='$id'" >>"$draft"
  "$here/trial.sh" begin "$trial"
  # The login may end at any moment from here on.
  trap '' HUP PIPE
  echo "On trial as $id. The old agent comes back in $trial s, unless it is told otherwise."
elif is_on_trial; then
  "$here/trial.sh" abandon
fi

# By renaming, so that a program that is running keeps its old file.
changed=false
place() {
  if cmp -s "$1" "$2"; then chmod "$3" "$2" && return; fi
  install -D -m "$3" "$1" "$2.new"
  mv -f "$2.new" "$2"
  changed=true
}
place "$here/starling-agent" "$binary" 755
place "$here/$service" "$unit" 644
place "$draft" "$settings" 600

systemctl daemon-reload
systemctl enable --quiet $service
if $changed; then systemctl restart $service; else systemctl start $service; fi
echo "starling-agent $version is started. Its log: journalctl --unit starling-agent --follow"

[ -n "$wait" ] || exit 0
deadline=$(($(date +%s) + wait))
until [ -n "$(node_id)" ]; do
  [ "$(date +%s)" -le $deadline ] ||
    fail "the agent has not joined within $wait s, and keeps the join token to go on trying. Read its log."
  sleep 0.2
done
forget_token
echo "Joined as node $(node_id)."

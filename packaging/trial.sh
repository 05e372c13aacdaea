#!/bin/sh
# Keeps the installed agent while a new one is tried, and puts it back unless it is told in time to keep the new one.
# The countdown is a unit of its own, so it outlasts the login that began it, and starts again after a reboot.
#   trial.sh begin SECONDS | keep SECONDS | put-back | abandon
set -eu

root=${DESTDIR:-}
service=starling-agent.service
countdown=starling-agent-trial.service
old=$root/usr/local/lib/starling-agent/old
# Renaming $old is the one step that decides between keeping and putting back.
returning=$old.returning
files="$root/usr/local/bin/starling-agent $root/etc/systemd/system/$service $root/etc/starling-agent/agent.env"

fail() {
  printf '%s\n' "$1" >&2
  exit 1
}

# Only the countdown itself has $1, as it must not stop itself.
finish() {
  systemctl disable --quiet ${1:---now} $countdown 2>/dev/null || true
  rm -rf "$root/etc/systemd/system/$countdown" "$old" "$old.draft" "$old.dropped" "$returning"
  systemctl daemon-reload
}

put_back() {
  mv -T "$old" "$returning" 2>/dev/null || [ -d "$returning" ] || return 0
  for file in $files; do
    cp -p "$returning/${file##*/}" "$file.$$"
    mv -f "$file.$$" "$file"
  done
  systemctl daemon-reload
  systemctl restart $service
}

case ${1:-} in
  begin)
    [ ! -d "$returning" ] || mv -T "$returning" "$old"
    # If a trial is open, what it saved is the last agent that is known to work.
    if [ ! -d "$old" ]; then
      rm -rf "$old.draft"
      mkdir -p "$old.draft"
      cp -p $files "$old.draft"
      mv -T "$old.draft" "$old"
    fi
    install -m 755 "$0" "$old/trial.sh"
    cat >"$root/etc/systemd/system/$countdown" <<END
[Unit]
Description=Put the old Starling agent back unless the new one is kept

[Service]
ExecStart=/bin/sh $old/trial.sh count-down $2

[Install]
WantedBy=multi-user.target
END
    sync "$old"/* "$root/etc/systemd/system/$countdown"
    systemctl daemon-reload
    systemctl enable --quiet $countdown
    systemctl restart $countdown
    ;;
  count-down)
    sleep "$2"
    put_back
    finish --quiet
    ;;
  keep)
    pid=$(systemctl show --property=MainPID --value $service)
    sleep "$2"
    [ "$pid" != 0 ] && [ "$pid" = "$(systemctl show --property=MainPID --value $service)" ] ||
      fail 'The new agent did not keep running.'
    mv -T "$old" "$old.dropped" 2>/dev/null || fail 'The trial of the new agent had run out.'
    finish
    ;;
  put-back)
    put_back
    finish
    ;;
  abandon) finish ;;
  *) fail 'Usage: trial.sh begin SECONDS | keep SECONDS | put-back | abandon' ;;
esac

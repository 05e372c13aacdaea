import { quote } from '../../core/util/shell.ts';
import { HOST_FOLDER } from './inspect.ts';

export const TOKEN_WARNING =
  "warning: This holds the join token. Whoever can read a host's user data, as its containers may, can add a node. " +
  'Keep containers from the metadata service, and run `docker swarm join-token --rotate` once the hosts have joined.';

const WAIT_SECONDS = 600;

export interface UserData {
  server: string;
  token: string;
  /** Of the archive that `starling host build-agent --archive` writes. */
  agentUrl: string;
  agentSha256: string;
}

/** A script, which cloud-init runs once, as root, late in the first boot. */
export function userData({ server, token, agentUrl, agentSha256 }: UserData): string {
  return `#!/bin/sh
# Joins this host to a Starling cluster. Docker must be in the image, or be installed above this line.
set -eu
archive=$(mktemp)
trap 'rm -f "$archive"' EXIT
curl --fail --silent --show-error --location --globoff --retry 10 --retry-connrefused --output "$archive" --url ${quote(agentUrl)}
if [ "$(sha256sum <"$archive")" != ${quote(`${agentSha256.toLowerCase()}  -`)} ]; then
  echo "The agent's archive does not match its checksum, so nothing was installed." >&2
  exit 1
fi
mkdir -p ${HOST_FOLDER}
tar -xzf "$archive" --no-same-owner -C ${HOST_FOLDER}
systemctl start docker || true
# Add any other option of install.sh on a line of its own.
${HOST_FOLDER}/install.sh --stdin <<'END'
--server=${server}
--join-token=${token}
--wait=${WAIT_SECONDS}
END`;
}

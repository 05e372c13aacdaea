import { quote } from '../util/shell.ts';

export const WHERE_FROM =
  '`starling host add USER@HOST` does all of this over ssh.\n' +
  "By hand, `starling host build-agent` makes the agent's folder.\n" +
  'Copy it to the host with `scp -r starling-agent HOST:`.';

/** What to run on a new host: the installer, or in the foreground the agent itself. */
export function joinCommand(server: string, token: string, { foreground = false } = {}): string {
  const program = foreground ? ['starling-agent'] : ['sudo', 'starling-agent/install.sh'];
  return [...program, '--server', server, '--join-token', token].map(quote).join(' ');
}

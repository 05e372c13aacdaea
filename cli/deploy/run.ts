import type { Command } from 'commander';
import { systemClock } from '../../core/util/clock.ts';
import { secureRandom } from '../../core/util/ids.ts';
import { messageOf } from '../../core/util/log.ts';
import { call } from '../client/cluster.ts';
import { lastLines } from '../diagnosis/last-lines.ts';
import type { DeployFlags, RollbackFlags, SharedFlags } from '../options/deploy.ts';
import { clusterOf } from '../options/options.ts';
import { aborted, stopSignal } from '../terminal/stop-signal.ts';
import { readStack } from './compose/read-stack.ts';
import { deploy, type Goal, type Result } from './deploy.ts';
import { goalOfFile, goalOfRollback } from './goals.ts';
import { dockerLogins, type Logins } from './logins.ts';
import { explain, hasSucceeded, type Report, reportText } from './report.ts';
import { liveDisplay, plainDisplay } from './reporters.ts';
import { type Api, Ignored, type Reporter, type Session } from './session.ts';

const INTERRUPTED = 130;

/** Does what needs no lock, and gives the rest. */
type Prepare = (reporter: Reporter) => Promise<(session: Session) => Promise<Goal>>;

const loginsFor = ({ withRegistryAuth }: SharedFlags): Logins | undefined =>
  withRegistryAuth ? dockerLogins() : undefined;

export function runDeploy(name: string, flags: DeployFlags, command: Command): Promise<void> {
  const { file: files = [], profile: profiles = [], envFile: envFiles = [] } = flags;
  return run(name, flags, command, async (reporter) => {
    const { stack, contents, warnings } = await readStack({ files, name, profiles, envFiles });
    for (const warning of warnings) reporter.warn(warning);
    return (session) => goalOfFile(session, { stack, contents, logins: loginsFor(flags) }, flags);
  });
}

export function runRollback(name: string, flags: RollbackFlags, command: Command): Promise<void> {
  const choices = { ...flags, logins: loginsFor(flags) };
  return run(name, flags, command, async () => (session) => goalOfRollback(session, choices));
}

async function run(name: string, flags: SharedFlags, command: Command, prepare: Prepare): Promise<void> {
  const { json, timeout: timeoutMs } = flags;
  const display = json || !process.stdout.isTTY ? plainDisplay(json ? process.stderr : process.stdout) : liveDisplay();
  const stop = new AbortController();

  const attempt = async (): Promise<Report> => {
    const goalOf = await prepare(display);
    const cluster = await clusterOf(command);
    const api: Api = { call: (route, reply) => call(cluster, route, reply), lastLines: (id) => lastLines(cluster, id) };
    // A wrong address is told at once, and not ridden out as an outage.
    await api.call({ path: '/_ping' }, Ignored);
    void aborted(stopSignal()).then(() =>
      stop.abort(new Error('Stopped by a signal. What was written stays; run the command again to finish.')),
    );
    const session = { name, api, reporter: display, clock: systemClock, random: secureRandom, signal: stop.signal };
    return explain(api, await deploy(session, goalOf, { ...flags, timeoutMs }));
  };
  const report = await attempt().catch(
    (error): Result => ({
      Stack: name,
      Outcome: stop.signal.aborted ? 'interrupted' : 'failed',
      Message: messageOf(error),
      Services: [],
    }),
  );

  await display.close();
  if (json) console.log(JSON.stringify(report, null, 2));
  if (hasSucceeded(report)) return display.say(reportText(report));
  console.error(reportText(report));
  process.exitCode = stop.signal.aborted ? INTERRUPTED : 1;
}

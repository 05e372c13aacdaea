import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { mkdir, open, readFile, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { json } from 'node:stream/consumers';
import { z } from 'zod';
import { sleep, systemClock } from '../../core/util/clock.ts';
import { digest } from '../../core/util/ids.ts';
import { codeOf } from '../../platform/files.ts';
import { openSocket } from '../../platform/http-client.ts';
import { SYSTEM_PATH } from './programs.ts';
import { checkSocketPath } from './socket-path.ts';

const PING_TIMEOUT_MS = 15_000;
const PATIENCE_MS = 60_000;
const POLL_MS = 100;

/** A Docker engine for the agent of `starling up`. */
export interface Engine {
  socket: string;
  /** Present when the engine is ours to stop. */
  stop?(): Promise<void>;
}

/** `cluster` is something that speaks Docker's API and runs no containers: Starling itself. */
export type Answer = 'engine' | 'cluster' | 'denied' | 'silence' | 'nothing';

const StarlingVersion = z.object({ Platform: z.object({ Name: z.literal('Starling') }) });

export async function probe(socketPath: string): Promise<Answer> {
  const signal = AbortSignal.timeout(PING_TIMEOUT_MS);
  try {
    const reply = await openSocket(socketPath, '/version', { signal });
    if (reply.statusCode === 200) return StarlingVersion.safeParse(await json(reply)).success ? 'cluster' : 'engine';
    reply.resume();
    return 'cluster';
  } catch (error) {
    return signal.aborted ? 'silence' : codeOf(error) === 'EACCES' ? 'denied' : 'nothing';
  }
}

/** Runs `dockerd` with all of its state under the data folder, or takes over the one that a killed run left there. */
export async function runOwnEngine(dataDir: string): Promise<Engine> {
  const dir = resolve(dataDir, 'engine');
  const socket = join(dir, 'engine.sock');
  // The longest of the engine's sockets, against containerd's own limit.
  checkSocketPath(join(dir, 'run/containerd/containerd.sock.ttrpc'), 104);
  if ((await probe(socket)) !== 'engine') await launch(dir, socket);
  return { socket, stop: () => halt(dir) };
}

async function launch(dir: string, socket: string): Promise<void> {
  await mkdir(dir, { recursive: true, mode: 0o700 });
  const config = join(dir, 'daemon.json');
  if (!existsSync(config)) await writeFile(config, '{}\n');
  const logFile = join(dir, 'engine.log');
  const log = await open(logFile, 'w', 0o600);
  const name = `starling-${digest(dir).slice(-8)}`;
  const flags = [
    `--host=unix://${socket}`,
    `--config-file=${config}`,
    `--data-root=${dir}/data`,
    `--exec-root=${dir}/run`,
    `--pidfile=${dir}/pid`,
    `--containerd-namespace=${name}`,
    `--containerd-plugins-namespace=${name}-plugins`,
  ];
  // Detached, so that Ctrl-C reaches us alone and the agent stops before its engine does.
  const daemon = spawn('dockerd', flags, {
    detached: true,
    stdio: ['ignore', log.fd, log.fd],
    env: { ...process.env, PATH: SYSTEM_PATH },
  });
  await once(daemon, 'spawn').finally(() => log.close());
  daemon.unref();

  const ended = (): boolean => daemon.exitCode !== null || daemon.signalCode !== null;
  const settled = await until(async () => ended() || (await probe(socket)) === 'engine');
  if (settled && !ended()) return;
  daemon.kill();
  const lastWords = (await readFile(logFile, 'utf8')).trimEnd().split('\n').slice(-3).join('\n');
  throw new Error(`The Docker engine did not start. Its log, ${logFile}, ends:\n${lastWords}`);
}

async function halt(dir: string): Promise<void> {
  const pidFile = join(dir, 'pid');
  // The file of an engine that died may by now name some other process.
  if ((await probe(join(dir, 'engine.sock'))) !== 'engine') return;
  const pid = Number(await readFile(pidFile, 'utf8'));
  if (!(pid > 0)) throw new Error(`${pidFile} names no process, so the Docker engine was left running.`);
  process.kill(pid, 'SIGTERM');
  if (!(await until(async () => !existsSync(pidFile)))) {
    throw new Error(`The Docker engine, process ${pid}, is still stopping. See ${join(dir, 'engine.log')}.`);
  }
}

async function until(holds: () => Promise<boolean>): Promise<boolean> {
  const deadline = systemClock.now() + PATIENCE_MS;
  while (!(await holds())) {
    if (systemClock.now() > deadline) return false;
    await sleep(systemClock, POLL_MS);
  }
  return true;
}

import { once } from 'node:events';
import { existsSync, statSync } from 'node:fs';
import { rm, rmdir } from 'node:fs/promises';
import { connect, type Socket } from 'node:net';
import { join, resolve } from 'node:path';
import { json } from 'node:stream/consumers';
import { messageOf } from '../../../core/util/log.ts';
import { CompanionFolder } from '../../runtime/companion.ts';
import { ownProgram } from '../../runtime/own-program.ts';
import type { Scope } from '../../runtime/scope.ts';
import { RESOLVE_COMMAND } from '../names.ts';
import { handOver, type Order, RESOLVER_SOCKET, type Receipt } from './resolver-process.ts';
import { DnsServer, type Knowledge } from './server.ts';
import { bindSockets, type DnsPorts, type DnsSockets, portsOf, SOCKET_NAMES } from './sockets.ts';

/** Longer than a resolver waits for its successor to start. */
const RECEIPT_TIMEOUT_MS = 25_000;
const DISMISSAL_TIMEOUT_MS = 7_000;

export interface ResolverPorts extends Omit<Scope, 'signal'> {
  dataDir: string;
  /** Where the firewall already sends queries. Flows that conntrack remembers lead there too. */
  formerPorts(): Promise<Partial<DnsPorts>>;
  program?: string[];
  /** The address to listen on, if not every one. */
  host?: string;
}

const folderIn = (dataDir: string): CompanionFolder => new CompanionFolder(resolve(dataDir, 'resolver'));

/** The agent's end of the resolver. Whenever none runs, the agent answers by itself until it has started one. */
export class Resolver {
  /** Called when the resolver ends by itself. The next `serve` starts another. */
  onLoss = (): void => {};
  readonly #ports: ResolverPorts;
  readonly #folder: CompanionFolder;
  readonly #identity: Pick<Order, 'command' | 'build'>;
  #standIn: { server: DnsServer; sockets: DnsSockets } | undefined;
  #watch: Socket | undefined;
  #problem: string | undefined;

  constructor(ports: ResolverPorts) {
    const { dataDir, program = ownProgram() } = ports;
    this.#ports = ports;
    this.#folder = folderIn(dataDir);
    this.#identity = { command: [...program, RESOLVE_COMMAND, this.#folder.path], build: buildOf(program) };
  }

  /** Queries are answered from this from now on. Make one call at a time. */
  async serve(knowledge: Knowledge): Promise<DnsPorts> {
    const order = { ...knowledge, ...this.#identity };
    const path = await this.#folder.reach(RESOLVER_SOCKET);
    // A resolver that hands over is no loss.
    this.#stopWatching();
    const receipt = this.#standIn ? undefined : await send(path, order).catch(() => undefined);
    const { ports, problem } = receipt ?? (await this.#start(order));
    if (problem !== undefined && problem !== this.#problem) {
      const outcome = receipt
        ? 'the old one answers with the names that it had'
        : 'names resolve only while the agent runs';
      this.#ports.log.warn({ reason: problem }, `cannot start the resolver, so ${outcome}`);
    }
    this.#problem = problem;
    if (this.#standIn === undefined) this.#watchAt(path);
    return ports;
  }

  async dismiss(): Promise<void> {
    await this.close();
    await dismissResolver(this.#ports.dataDir);
  }

  /** Leaves the resolver running. */
  async close(): Promise<void> {
    this.#stopWatching();
    this.#standIn?.server.close();
    this.#standIn = undefined;
    await this.#folder.close();
  }

  async #start(order: Order): Promise<Receipt> {
    this.#standIn ??= await this.#answerHere(order);
    const { server, sockets } = this.#standIn;
    const ports = portsOf(sockets);
    server.learn(order);
    try {
      await handOver(order, sockets);
    } catch (error) {
      return { ports, problem: messageOf(error) };
    }
    this.#standIn = undefined;
    void server.retire();
    return { ports };
  }

  async #answerHere(order: Order): Promise<{ server: DnsServer; sockets: DnsSockets }> {
    const server = new DnsServer(this.#ports, order);
    const sockets = await bindSockets(await this.#ports.formerPorts(), this.#ports.host);
    for (const name of SOCKET_NAMES) server.answerOn(name, sockets[name]);
    return { server, sockets };
  }

  /** An idle connection closes when the resolver ends, however it does. */
  #watchAt(path: string): void {
    this.#watch = connect(path)
      .on('error', () => {})
      .on('close', () => {
        this.#watch = undefined;
        this.#ports.log.warn({}, 'the resolver has ended; starting another');
        this.onLoss();
      })
      .resume();
  }

  #stopWatching(): void {
    this.#watch?.removeAllListeners('close').destroy();
    this.#watch = undefined;
  }
}

/** Resolves once the resolver, if one runs, has ended. */
export async function dismissResolver(dataDir: string): Promise<void> {
  const folder = folderIn(dataDir);
  if (!existsSync(folder.path)) return;
  const signal = AbortSignal.timeout(DISMISSAL_TIMEOUT_MS);
  const watch = connect({ path: await folder.reach(RESOLVER_SOCKET), signal }).resume();
  const ended = once(watch, 'close').catch(() => {});
  await once(watch, 'connect').catch(() => {});
  await rm(join(folder.path, RESOLVER_SOCKET), { force: true });
  await ended;
  await folder.close();
  await rmdir(folder.path).catch(() => {});
}

async function send(path: string, order: Order): Promise<Receipt> {
  const socket = connect({ path, signal: AbortSignal.timeout(RECEIPT_TIMEOUT_MS) });
  return (await json(socket.end(JSON.stringify(order)))) as Receipt;
}

/** Tells one installed program from the next, even of the same version. */
function buildOf(program: string[]): string {
  const files = program.map((path) => statSync(path, { throwIfNoEntry: false }));
  return JSON.stringify([program, files.map((file) => [file?.size, file?.mtimeMs])]);
}

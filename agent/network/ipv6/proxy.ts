import { rm } from 'node:fs/promises';
import { connect, type Socket } from 'node:net';
import { resolve } from 'node:path';
import { json } from 'node:stream/consumers';
import { z } from 'zod';
import { isListening } from '../../../platform/folder-lock.ts';
import { CompanionFolder, startCompanion } from '../../runtime/companion.ts';
import { ownProgram } from '../../runtime/own-program.ts';
import { PROXY_COMMAND, PROXY_SOCKET, type ProxyOrder, type ProxyPorts } from './contract.ts';

const REPLY_TIMEOUT_MS = 10_000;
const Reply = z.record(z.string(), z.int().min(1).max(65535));

const folderIn = (dataDir: string): string => resolve(dataDir, 'ipv6');

/** The agent's end of the proxy. */
export class Ipv6Proxy {
  /** Called when the proxy ends by itself. The next `order` starts another. */
  onLoss = (): void => {};
  readonly #dataDir: string;
  readonly #folder: CompanionFolder;
  #watch: Socket | undefined;

  constructor(dataDir: string) {
    this.#dataDir = dataDir;
    this.#folder = new CompanionFolder(folderIn(dataDir));
  }

  async order(order: ProxyOrder): Promise<ProxyPorts> {
    const path = await this.#folder.reach(PROXY_SOCKET);
    if (this.#watch === undefined && !(await isListening(path))) {
      await startCompanion('the IPv6 proxy', [...ownProgram(), PROXY_COMMAND, this.#folder.path]);
    }
    const socket = connect({ path, signal: AbortSignal.timeout(REPLY_TIMEOUT_MS) });
    const ports = Reply.parse(await json(socket.end(JSON.stringify(order))));
    this.#watch ??= this.#watchAt(path);
    return ports;
  }

  async dismiss(): Promise<void> {
    await this.close();
    await dismissIpv6Proxy(this.#dataDir);
  }

  /** Leaves the proxy running. */
  async close(): Promise<void> {
    this.#watch?.removeAllListeners('close').destroy();
    this.#watch = undefined;
    await this.#folder.close();
  }

  /** An idle connection closes when the proxy ends, however it does. */
  #watchAt(path: string): Socket {
    return connect(path)
      .on('error', () => {})
      .on('close', () => {
        this.#watch = undefined;
        this.onLoss();
      })
      .resume();
  }
}

/** The proxy sees that its socket has gone, and exits. */
export function dismissIpv6Proxy(dataDir: string): Promise<void> {
  return rm(folderIn(dataDir), { recursive: true, force: true });
}

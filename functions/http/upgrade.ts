import type { Duplex } from 'node:stream';
import type { Context } from '../runtime/context.ts';
import type { Call } from './route.ts';
import { endWhenShutOut } from './stream.ts';

/** Answers 101 with these further headers, and gives the connection. The route's own reply is then not sent. */
export type Upgrade = (headers?: Record<string, string>) => Duplex;

/** Undefined unless the client has asked for an upgrade, and the backend can give one. */
export function upgradeOf(c: Call): Upgrade | undefined {
  return (c.env as { upgrade?: Upgrade } | undefined)?.upgrade;
}

/** The caller's connection, which is cut if the caller's credential is withdrawn. */
export function takeOver(context: Context, c: Call, headers?: Record<string, string>): Duplex {
  const connection = upgradeOf(c)?.(headers);
  if (!connection) throw new Error(`${c.req.path} cannot be upgraded`);
  if (c.get('principal').kind === 'socket' || connection.destroyed) return connection;
  const ended = new AbortController();
  connection.once('close', () => ended.abort());
  ended.signal.addEventListener('abort', () => connection.destroy());
  void endWhenShutOut(context, c, ended);
  return connection;
}

import { parseToken } from '../../core/protocol/credentials.ts';
import { SERVICE_HEADER } from '../../core/protocol/socket.ts';
import { type Principal, SOCKET_USER } from '../http/action.ts';
import { addressOf } from '../http/address.ts';
import type { Call, Route } from '../http/route.ts';
import type { AuditRecord } from './records.ts';
import { STRANGER } from './trail.ts';

/** How a call that was let in is recorded. Any call's refusal is. */
export type Recording =
  /** In the commit of its change. */
  | 'change'
  /** Before it begins, since what it does is outside the state table. */
  | 'session'
  | 'none';

const QUIET_ACTIONS = /\.read$|^(ping|tunnel\.use|stack\.plan|registry\.call|unknown\.update|agent\.(?!join).*)$/;
const SESSION_ACTIONS = /^(task|backup|image)\.|^webhook\.test$/;
/** Small steps of something that has a record already. */
const QUIET_ROUTES =
  /\/locks\/:lock\/renew$|^\/exec\/:id\/(resize|json)$|\/exec\/target$|\/restore\/part$|\/cluster-key\/continue$/;

/** A new action is a change unless its name ends in `.read`. */
export function recordingOf({ action, path }: Pick<Route, 'action' | 'path'>): Recording {
  if (QUIET_ACTIONS.test(action) || QUIET_ROUTES.test(path)) return 'none';
  return SESSION_ACTIONS.test(action) ? 'session' : 'change';
}

/** No token's name has a colon, so none can pass for one of the others. */
export function callerIn(c: Call): Pick<AuditRecord, 'token' | 'node' | 'address'> {
  const principal: Principal | undefined = c.get('principal');
  const address = addressOf(c);
  switch (principal?.kind) {
    case 'operator':
      return { token: principal.name, address };
    case 'node': {
      const service = /^[\w.-]{1,63}$/.exec(c.req.header(SERVICE_HEADER) ?? '')?.[0];
      return { token: service ? `service:${service}` : `node:${principal.id}`, node: principal.id, address };
    }
    case 'joiner':
      return { token: `join:${principal.role}`, address };
    case 'socket':
      return { token: SOCKET_USER };
    default:
      return { token: STRANGER, address };
  }
}

const LONGEST_NAME = 200;
const cut = (name: string | undefined): string | undefined => name?.slice(0, LONGEST_NAME);

/** A slip can put a token or a webhook's URL where a name belongs. */
const plain = (text = ''): string | undefined => (/^[\w.-]{1,64}$/.test(text) && !parseToken(text) ? text : undefined);

/** As the route named it, or else as the path does. */
export function objectIn(c: Call): Pick<AuditRecord, 'object' | 'stack'> {
  const named = c.get('object');
  const [id, name, stack] = ['id', 'name', 'stack'].map((part) => plain(c.req.param(part)));
  const object = named?.kind === 'stack' ? (name ?? named.name) : (named?.name ?? name ?? id ?? stack);
  return { object: cut(object), stack: cut(named ? named.stack : stack) };
}

import { idOfSecret } from '../../core/protocol/credentials.ts';
import {
  CODE_PARAMETER,
  LINKS_PATH,
  SESSION_PATH,
  type SessionOpened,
  type SignInLink,
} from '../../core/protocol/dashboard.ts';
import { randomId } from '../../core/util/ids.ts';
import { deadLink } from '../access/policy.ts';
import { passes } from '../access/records.ts';
import { sessionCookie, sessionIdOf } from '../access/session-cookie.ts';
import { callerOf, commonRoute, type Route } from '../http/route.ts';
import type { Context } from '../runtime/context.ts';
import { retrying } from '../store/store.ts';

/** Long enough to check a certificate's fingerprint. */
const LINK_LIFE_MS = 5 * 60_000;
const SESSION_LIFE_MS = 12 * 3600_000;

export interface DashboardSettings {
  /** Of the server's certificate, where a browser cannot verify it. */
  fingerprint?: string;
}

export function sessionRoutes(context: Context & { settings: DashboardSettings }): Route[] {
  const { auxiliary, clock, random, settings } = context;

  return [
    commonRoute('POST', LINKS_PATH, 'session.invite', async (c) => {
      const caller = c.get('principal');
      const tokenId = caller.kind === 'socket' ? undefined : callerOf(c, 'operator').tokenId;
      const [code, expiresAt] = [randomId(random), clock.now() + LINK_LIFE_MS];
      await auxiliary.write((commit) =>
        commit.overwrite(passes.link.at(idOfSecret(code)), { tokenId, expiresAt }, expiresAt),
      );
      const link = { Path: `/ui/#${CODE_PARAMETER}=${code}`, ExpiresInSeconds: LINK_LIFE_MS / 1000 };
      return c.json({ ...link, Fingerprint: settings.fingerprint } satisfies SignInLink, 201);
    }),

    commonRoute('POST', SESSION_PATH, 'session.open', async (c) => {
      const { tokenId, pass } = callerOf(c, 'operator');
      const [cookie, key, expiresAt] = [randomId(random), randomId(random), clock.now() + SESSION_LIFE_MS];
      await retrying(context, async () => {
        const link = pass && (await auxiliary.get(passes.link.at(pass.id)));
        if (!link) throw deadLink();
        await auxiliary.write((commit) => {
          commit.delete(link);
          commit.overwrite(passes.session.at(sessionIdOf(cookie, key)), { tokenId, expiresAt }, expiresAt);
        });
      });
      c.header('Set-Cookie', sessionCookie(c.req, cookie, SESSION_LIFE_MS));
      return c.json({ Key: key } satisfies SessionOpened, 201);
    }),

    commonRoute('DELETE', SESSION_PATH, 'session.close', async (c) => {
      const { pass } = callerOf(c, 'operator');
      if (pass) await auxiliary.write((commit) => commit.clear(passes.session.at(pass.id)));
      c.header('Set-Cookie', sessionCookie(c.req, '', 0));
      return c.body(null, 204);
    }),
  ];
}

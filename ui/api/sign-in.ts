import { CODE_PARAMETER, SESSION_PATH, type SessionOpened } from '../../core/protocol/dashboard.ts';
import { call, send, sessionKey } from './client.ts';

const codeOfLink = (): string | null => new URLSearchParams(location.hash.slice(1)).get(CODE_PARAMETER);

export const hasLink = (): boolean => codeOfLink() !== null;

/** Trades the code in the address, if there is one, for a session. */
export async function followLink(): Promise<void> {
  const code = codeOfLink();
  if (code === null) return;
  history.replaceState(null, '', location.pathname + location.search);
  const headers = { Authorization: `Bearer ${encodeURIComponent(code)}` };
  const { Key }: SessionOpened = await (await send(SESSION_PATH, { method: 'POST', headers })).json();
  sessionKey.write(Key);
}

/** Loads the page afresh, so that nothing of the cluster stays in its memory. */
export async function signOut(): Promise<void> {
  // The cookie is of no use without the key, so this works in an outage too.
  await call('DELETE', SESSION_PATH).catch(() => {});
  sessionKey.forget();
  location.assign('/ui/');
}

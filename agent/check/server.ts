import { text } from 'node:stream/consumers';
import { AGENT_API, NODE_REMOVED } from '../../core/protocol/agent.ts';
import type { Clock } from '../../core/util/clock.ts';
import { messageOf } from '../../core/util/log.ts';
import { hostOf } from '../../platform/hosts.ts';
import { PinMismatch } from '../../platform/pinned-tls.ts';
import { proxyFor } from '../../platform/proxy.ts';
import { Refusal } from '../control-plane/client.ts';
import type { ServerLink } from '../control-plane/server-link.ts';
import type { Finding } from './finding.ts';

const TIMEOUT_MS = 15_000;
/** AWS refuses a request to the node's queue that was signed further from its own time. */
const FATAL_SKEW_MS = 5 * 60_000;
const NOTABLE_SKEW_MS = 5_000;
const SET_THE_CLOCK = 'Keep the clock set, here and on the server: timedatectl set-ntp true';

export type Credential = { nodeId: string; secret: string } | { joinToken: string };

/** Whether the server answers, takes the credential and agrees about the time. Nothing is changed there. */
export async function checkServer(
  link: ServerLink,
  credential: Credential | undefined,
  clock: Clock,
): Promise<Finding[]> {
  const { url } = link;
  const subject = 'Server';
  try {
    const proxy = proxyFor(hostOf(url), Number(url.port || 443));
    const askedAt = clock.now();
    const ping = await ask(link, 'GET', '/_ping');
    const answeredAt = clock.now();
    if (ping.status !== 200 || ping.apiVersion === undefined) {
      const detail = `${url.origin} does not answer like a Starling server (HTTP ${ping.status})`;
      return [
        { subject, verdict: 'failure', detail, fix: 'Give --server the URL that `starling join-command` prints.' },
      ];
    }
    return [
      { subject, verdict: 'ok', detail: `${url.origin} answers${proxy ? ` through ${proxy.origin}` : ''}` },
      await checkCredential(link, credential),
      judgeClock(Date.parse(ping.date ?? ''), askedAt, answeredAt),
    ];
  } catch (error) {
    return [{ subject, verdict: 'failure', detail: messageOf(error), fix: fixFor(error) }];
  }
}

function fixFor(error: unknown): string {
  const message = messageOf(error);
  if (error instanceof PinMismatch) return 'Use the URL and the token that `starling join-command` prints.';
  if (/not yet valid|has expired/.test(message)) return `Check the certificate's dates. ${SET_THE_CLOCK}`;
  if (/certificate/.test(message))
    return 'If a private authority signed it, name its file in NODE_EXTRA_CA_CERTS, or with install.sh --ca-certs.';
  return 'Check --server, that the server is running, and the firewall. Behind a proxy, set HTTPS_PROXY.';
}

async function checkCredential(link: ServerLink, credential: Credential | undefined): Promise<Finding> {
  const subject = 'Identity';
  if (credential === undefined) {
    const fix = 'Give --join-token; `starling join-command` prints it.';
    return { subject, verdict: 'failure', detail: 'this node has not joined a cluster', fix };
  }
  if ('joinToken' in credential) {
    // The token is judged before the body, so a join with no body tests it and joins nothing.
    const { status, body } = await ask(link, 'POST', `${AGENT_API}/join`, credential.joinToken);
    if (status === 400) return { subject, verdict: 'ok', detail: 'the join token is valid' };
    const fix = 'Give --join-token the one that `starling join-command` prints now.';
    return { subject, verdict: 'failure', detail: new Refusal(status, body).message, fix };
  }
  const { status, body } = await ask(link, 'GET', `${AGENT_API}/networks`, credential.secret);
  if (status === 200) return { subject, verdict: 'ok', detail: `this is node ${credential.nodeId}` };
  const { message, code } = new Refusal(status, body);
  const afresh = 'run `starling-agent leave`, and then the join command.';
  const fix =
    code === NODE_REMOVED ? `To join afresh, ${afresh}` : `Check --server. To join another cluster, ${afresh}`;
  return { subject, verdict: 'failure', detail: message, fix };
}

/** The server's time is in whole seconds, and was read at some moment of the call. */
export function judgeClock(serverTime: number, askedAt: number, answeredAt: number): Finding {
  const subject = 'Clock';
  if (Number.isNaN(serverTime)) {
    return { subject, verdict: 'warning', detail: 'the server did not tell its time', fix: SET_THE_CLOCK };
  }
  const [ahead, behind] = [askedAt - serverTime - 1000, serverTime - answeredAt];
  const skew = Math.max(ahead, behind);
  if (skew <= NOTABLE_SKEW_MS) return { subject, verdict: 'ok', detail: "it agrees with the server's" };
  const detail = `it is ${Math.round(skew / 1000)} s ${ahead > 0 ? 'ahead of' : 'behind'} the server's`;
  return { subject, verdict: skew >= FATAL_SKEW_MS ? 'failure' : 'warning', detail, fix: SET_THE_CLOCK };
}

async function ask(
  link: ServerLink,
  method: string,
  path: string,
  bearer?: string,
): Promise<{ status: number; body: string; date?: string; apiVersion?: unknown }> {
  const headers: Record<string, string> = bearer === undefined ? {} : { authorization: `Bearer ${bearer}` };
  const reply = await link.open(path, { method, headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
  const { date, 'api-version': apiVersion } = reply.headers;
  return { status: reply.statusCode ?? 0, body: await text(reply), date, apiVersion };
}

import { AGENT_API } from '../../core/protocol/agent.ts';
import { SERVICE_HEADER, type SocketCall } from '../../core/protocol/socket.ts';
import type { Scope } from '../runtime/scope.ts';
import { type Grant, isOpenToReaders, isWorthReporting } from './access.ts';
import type { ClusterApi } from './cluster-api.ts';

const MAX_REPORTS_AT_ONCE = 16;

const pathOf = (target: string): string => target.replace(/\?.*/, '').replace(/^\/v\d+\.\d+(?=\/)/, '');

/** The service at the other end of a socket: what it may do, and how its calls reach the audit trail. */
export class Caller {
  /** For its calls to the control plane. */
  readonly headers: Record<string, string>;
  #reporting = 0;

  constructor(
    private readonly scope: Scope,
    private readonly cluster: Pick<ClusterApi, 'fetch'>,
    private readonly grant: Grant,
  ) {
    this.headers = grant.service === undefined ? {} : { [SERVICE_HEADER]: grant.service };
  }

  /** Why it may not make the call, if it may not. An upgrade would give it the engine's own connection. */
  refusalOf(method: string, target: string, { isUpgrade = false } = {}): string | undefined {
    if (!this.grant.isReadOnly || (!isUpgrade && isOpenToReaders(method, target))) return undefined;
    this.#report(method, target, true);
    return `this socket is read-only, by the label starling.socket of service ${this.grant.service}, and does not serve ${method} ${pathOf(target)}`;
  }

  noteEngineCall(method: string, target: string): void {
    if (isWorthReporting(method, pathOf(target))) this.#report(method, target, false);
  }

  /** Nothing waits for it, since the engine must stay usable while the control plane is away. */
  #report(method: string, target: string, isRefused: boolean): void {
    const report: SocketCall = { call: `${method} ${pathOf(target)}`.slice(0, 200), isRefused };
    const logInstead = (): void =>
      this.scope.log.warn({ ...report, service: this.grant.service }, 'a call on a socket is not in the audit trail');
    if (this.#reporting >= MAX_REPORTS_AT_ONCE) {
      if (!isRefused) logInstead();
      return;
    }
    this.#reporting++;
    const headers = { ...this.headers, 'content-type': 'application/json' };
    void this.cluster
      .fetch({ method: 'POST', path: `${AGENT_API}/socket-calls`, headers, body: Buffer.from(JSON.stringify(report)) })
      .then(({ status }) => status < 300 || logInstead(), logInstead)
      .finally(() => this.#reporting--);
  }
}

import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import type { Concurrency } from './concurrency.ts';
import { Faults, refusal } from './faults.ts';
import { post, type Reply } from './http.ts';
import { type Call, isAllowed } from './iam.ts';
import { operationOf, permissionsFor } from './operations.ts';
import { Parameters } from './parameters.ts';
import type { Plan } from './plan.ts';

/** The one endpoint that functions and nodes call. It holds each call to its caller's policy, and may spoil it. */
export class Gateway {
  readonly faults = new Faults();
  readonly parameters = new Parameters();
  origin = '';
  /** How many calls came with a session that had been made to expire. */
  expiredCalls = 0;
  private readonly verdicts = new Map<string, Promise<boolean>>();
  private readonly sessions = new Map<string, { policy: string | undefined; isExpired: boolean }>();

  constructor(
    private readonly plan: Plan,
    private readonly upstreams: { dynamodb: string; sqsAndSts: string },
    private readonly concurrency: Concurrency,
  ) {}

  async listen(host: string): Promise<void> {
    const server = createServer({ keepAliveTimeout: 0 }, async (request, response) => {
      const gone = new AbortController();
      response.on('close', () => response.writableEnded || gone.abort());
      try {
        const { status, type, body } = await this.answer(request, gone.signal);
        response.writeHead(status, { 'content-type': type }).end(body);
      } catch (error) {
        if (!gone.signal.aborted) console.error('the gateway failed:', error);
        response.destroy();
      }
    });
    await once(server.listen(0, host), 'listening');
    this.origin = `http://${host}:${(server.address() as AddressInfo).port}`;
  }

  /** Each distinct call so far. */
  calls(): Promise<(Call & { allowed: boolean })[]> {
    return Promise.all([...this.verdicts].map(async ([key, it]) => ({ ...JSON.parse(key), allowed: await it })));
  }

  expireSessions(): void {
    for (const session of this.sessions.values()) session.isExpired = true;
  }

  private async answer(request: IncomingMessage, signal: AbortSignal): Promise<Reply> {
    const { host: _host, 'content-length': _length, ...headers } = request.headers;
    const body = await text(request);
    const session = this.sessions.get(String(headers['x-amz-security-token']));
    const caller = session ? 'node' : (/Credential=(\w+)/.exec(headers.authorization ?? '')?.[1] ?? '');
    if (request.url?.startsWith('/2016-08-19/account-settings')) return this.accountSettings(caller);
    const operation = operationOf(headers['x-amz-target']?.toString(), body);
    if (session?.isExpired) {
      this.expiredCalls++;
      return refusal(operation, 403, 'ExpiredToken');
    }
    for (const needed of permissionsFor(operation)) {
      const allowed = await this.judge({ caller, sessionPolicy: session?.policy, ...needed });
      if (!allowed) return refusal(operation, 403, 'AccessDenied');
    }
    if (operation.service === 'ssm') {
      return this.faults.pass(caller, operation, async () => this.parameters.answer(operation));
    }

    const upstream = new URL(this.upstreams[operation.service === 'dynamodb' ? 'dynamodb' : 'sqsAndSts']);
    const { input } = operation;
    const asked = input.QueueUrl
      ? { ...input, QueueUrl: input.QueueUrl.replace(this.origin, upstream.origin) }
      : undefined;
    const reply = await this.faults.pass(caller, operation, (changed = asked) =>
      post({ host: upstream.hostname, port: upstream.port, headers, signal }, changed ? JSON.stringify(changed) : body),
    );
    const token = operation.service === 'sts' && /<SessionToken>(.+?)</.exec(reply.body)?.[1];
    if (token) this.sessions.set(token, { policy: input.Policy, isExpired: false });
    return reply;
  }

  /** The one call of Lambda's own API that a function makes. */
  private async accountSettings(caller: string): Promise<Reply> {
    const type = 'application/json';
    if (!(await this.judge({ caller, action: 'lambda:GetAccountSettings', resource: '*' }))) {
      return { status: 403, type, body: '{"__type":"AccessDeniedException"}' };
    }
    const { quota } = this.concurrency;
    const AccountLimit = { ConcurrentExecutions: quota, UnreservedConcurrentExecutions: quota };
    return { status: 200, type, body: JSON.stringify({ AccountLimit }) };
  }

  private judge(call: Call): Promise<boolean> {
    const key = JSON.stringify(call);
    const verdict =
      this.verdicts.get(key) ??
      isAllowed(this.plan, call).then((allowed) => {
        if (!allowed) console.error(`IAM denies ${call.caller} ${call.action} on ${call.resource}`);
        return allowed;
      });
    this.verdicts.set(key, verdict);
    return verdict;
  }
}

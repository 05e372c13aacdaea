import type { z } from 'zod';
import {
  AGENT_API,
  ErrorReply,
  FileReply,
  HeartbeatReply,
  JoinReply,
  LoginReply,
  type NodeReport,
  QueueAccess,
  type RegistryLogin,
  StatusReply,
  type StatusReport,
} from '../../core/protocol/agent.ts';
import {
  LeaseEnd,
  LeaseReply,
  type LeaseRequest,
  NetworkDirectory,
  type NetworkView,
  updatedView,
} from '../../core/protocol/networks.ts';
import { AcceptReply, type Chunk, ChunkReply } from '../../core/protocol/requests.ts';
import { CallGrant, type CallResult, type VolumeCall, type VolumeReport } from '../../core/protocol/volumes.ts';
import type { Clock } from '../../core/util/clock.ts';
import type { Scope } from '../runtime/scope.ts';
import { withTimeout } from '../runtime/waiting.ts';
import { ReceivedAssignments, ReceivedView } from './tolerant.ts';

export interface Call {
  method: string;
  headers: Record<string, string>;
  body?: string;
  signal: AbortSignal;
}

export type Reply = Pick<Response, 'ok' | 'status' | 'text'>;

/** Like `fetch`, with a path in place of the URL. */
export type Transport = (path: string, call: Call) => Promise<Reply>;

/** What a task needs and its assignment leaves out, because assignments pass through a queue and are saved to disk. */
export type SecretSource = Pick<ControlPlane, 'file' | 'login'>;

const CALL_TIMEOUT_MS = 30_000;

/** The control plane answered, and said no. */
export class Refusal extends Error {
  readonly status: number;
  readonly code: string | undefined;
  /** The control plane's own words. */
  readonly reason: string;

  constructor(status: number, body: string) {
    const reply = ErrorReply.safeParse(parseJson(body)).data;
    const reason = reply?.message ?? (body.trim().slice(0, 200) || 'no reason given');
    super(`${reason} (HTTP ${status})`);
    this.reason = reason;
    this.status = status;
    this.code = reply?.code;
  }
}

export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** The agents' API, as one node calls it. Every call is safe to repeat. */
export class ControlPlane {
  readonly #clock: Clock;
  readonly #signal: AbortSignal;
  readonly #transport: Transport;
  readonly #secret: string;

  constructor({ clock, signal }: Scope, transport: Transport, secret: string) {
    this.#clock = clock;
    this.#signal = signal;
    this.#transport = transport;
    this.#secret = secret;
  }

  join(joinToken: string, report: NodeReport): Promise<JoinReply> {
    return read(
      JoinReply,
      this.#call('POST', '/join', { body: { ...report, secret: this.#secret }, bearer: joinToken }),
    );
  }

  heartbeat(timeoutMs: number, asked: Record<string, string>, told: object): Promise<HeartbeatReply> {
    const query = Object.keys(asked).length === 0 ? '' : `?${new URLSearchParams(asked)}`;
    const body = Object.keys(told).length === 0 ? undefined : told;
    return read(HeartbeatReply, this.#call('POST', `/heartbeat${query}`, { body, timeoutMs }));
  }

  async describe(report: NodeReport): Promise<void> {
    await this.#call('PUT', '/description', { body: report });
  }

  async engineTrouble(reason: string): Promise<void> {
    await this.#call('PUT', '/engine-trouble', { body: { reason } });
  }

  openQueue(): Promise<QueueAccess> {
    return read(QueueAccess, this.#call('POST', '/queue'));
  }

  assignments(): Promise<ReceivedAssignments> {
    return read(ReceivedAssignments, this.#call('GET', '/assignments'));
  }

  report(report: StatusReport, timeoutMs?: number): Promise<StatusReply> {
    return read(StatusReply, this.#call('POST', '/statuses', { body: report, timeoutMs }));
  }

  /** Nothing, if the secret or config is gone or the task may not have it. */
  file(taskId: string, id: string): Promise<FileReply | undefined> {
    return read(FileReply, this.#call('GET', `/tasks/${taskId}/files/${id}`)).catch(unlessNotFound);
  }

  async login(taskId: string): Promise<RegistryLogin | undefined> {
    return (await read(LoginReply, this.#call('GET', `/tasks/${taskId}/login`)).catch(unlessNotFound))?.login;
  }

  acceptRequest(id: string, attempt: string): Promise<AcceptReply> {
    return read(AcceptReply, this.#call('POST', `/requests/${id}/accept`, { body: { attempt } }));
  }

  sendChunk(id: string, chunk: Chunk): Promise<ChunkReply> {
    return read(ChunkReply, this.#call('POST', `/requests/${id}/chunks`, { body: chunk }));
  }

  async reportVolume(volumeId: string, report: VolumeReport): Promise<void> {
    await this.#call('POST', `/volumes/${volumeId}/report`, { body: report }).catch(unlessNotFound);
  }

  claimCall({ volumeId, callId }: VolumeCall): Promise<CallGrant> {
    return read(CallGrant, this.#call('POST', `/volumes/${volumeId}/calls/${callId}`));
  }

  async finishCall({ volumeId, callId }: VolumeCall, result: CallResult): Promise<void> {
    await this.#call('PUT', `/volumes/${volumeId}/calls/${callId}`, { body: result }).catch(unlessNotFound);
  }

  networkDirectory(): Promise<NetworkDirectory> {
    return read(NetworkDirectory, this.#call('GET', '/networks'));
  }

  /** Given an earlier view, it fetches only the services that have changed, if the control plane can tell which. */
  async networkView(id: string, known?: NetworkView): Promise<NetworkView> {
    const query = known ? `?epoch=${known.epoch}&since=${known.version}` : '';
    return updatedView(known, await read(ReceivedView, this.#call('GET', `/networks/${id}${query}`)));
  }

  leaseNetwork(id: string, request: LeaseRequest): Promise<LeaseReply> {
    return read(LeaseReply, this.#call('PUT', `/networks/${id}/lease`, { body: request }));
  }

  endLease(id: string, revision: string): Promise<LeaseEnd> {
    return read(LeaseEnd, this.#call('DELETE', `/networks/${id}/lease?${new URLSearchParams({ revision })}`));
  }

  #call(
    method: string,
    path: string,
    options: { body?: object; bearer?: string; timeoutMs?: number } = {},
  ): Promise<string> {
    const { body, bearer = this.#secret, timeoutMs = CALL_TIMEOUT_MS } = options;
    const headers = { authorization: `Bearer ${bearer}`, ...(body && { 'content-type': 'application/json' }) };
    return withTimeout(this.#clock, timeoutMs, this.#signal, async (signal) => {
      const call = { method, headers, body: body && JSON.stringify(body), signal };
      const response = await this.#transport(AGENT_API + path, call);
      const text = await response.text();
      if (!response.ok) throw new Refusal(response.status, text);
      return text;
    });
  }
}

function unlessNotFound(error: unknown): undefined {
  if (!(error instanceof Refusal && error.status === 404)) throw error;
}

async function read<T>(schema: z.ZodType<T>, reply: Promise<string>): Promise<T> {
  const { data, error } = schema.safeParse(parseJson(await reply));
  if (error === undefined) return data;
  const [issue] = error.issues;
  throw new Error(`the server's reply is not Starling's (${issue?.path.join('.') || 'body'}: ${issue?.message})`);
}

import type { ErrorReply } from '../../core/engine/replies.ts';
import { DASHBOARD_HEADER } from '../../core/protocol/dashboard.ts';

const TIMEOUT_MS = 20_000;
const KEY_ITEM = 'session-key';

/** The page's half of the session's secret. Unlike the cookie, no other port of this host is given it. */
export const sessionKey = {
  read: (): string | null => localStorage.getItem(KEY_ITEM),
  write: (key: string): void => localStorage.setItem(KEY_ITEM, key),
  forget: (): void => localStorage.removeItem(KEY_ITEM),
  /** For when another tab signs in or out. */
  onChange: (listener: () => void): void => addEventListener('storage', ({ key }) => key === KEY_ITEM && listener()),
};

/** The control plane answered, and said no. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** No answer, or one from a gateway or a control plane that cannot serve just now. */
export const isOutage = (error: unknown): boolean =>
  !(error instanceof Refusal) || error.status === 429 || error.status >= 502;

export const isSignedOut = (error: unknown): error is Refusal => error instanceof Refusal && error.status === 401;

type Value = string | number | boolean | undefined;

/** A tag for addresses, which keeps a name from being read as a path or a query. */
export function path(parts: TemplateStringsArray, ...values: Value[]): string {
  return String.raw({ raw: parts }, ...values.map((value) => encodeURIComponent(value ?? '')));
}

/** Leaves out what is absent or empty. */
export function withQuery(address: string, query: Record<string, Value>): string {
  const present = Object.entries(query).filter(([, value]) => value !== undefined && value !== '');
  const text = new URLSearchParams(present.map(([name, value]) => [name, String(value)])).toString();
  return text ? `${address}?${text}` : address;
}

/** The session's cookie counts only beside this header, which no other site can make a browser send. */
export async function send(address: string, init: RequestInit = {}): Promise<Response> {
  const signal = AbortSignal.any([AbortSignal.timeout(TIMEOUT_MS), ...(init.signal ? [init.signal] : [])]);
  const headers = { ...init.headers, [DASHBOARD_HEADER]: sessionKey.read() ?? '' };
  const response = await fetch(address, { ...init, signal, headers, cache: 'no-store' });
  if (response.ok) return response;
  const reply: Partial<ErrorReply> = await response.json().catch(() => ({}));
  throw new Refusal(response.status, reply.message ?? `the control plane answered ${response.status}`);
}

export async function call<Reply = void>(
  method: 'GET' | 'POST' | 'PUT' | 'DELETE',
  address: string,
  body?: unknown,
  signal?: AbortSignal,
): Promise<Reply> {
  const headers: HeadersInit = body === undefined ? {} : { 'Content-Type': 'application/json' };
  const text = await (await send(address, { method, headers, body: JSON.stringify(body), signal })).text();
  return text ? JSON.parse(text) : (undefined as Reply);
}

import { isDefined, unique } from '../../../core/util/collections.ts';
import { type Endpoint, isDirect } from './addresses.ts';
import { directMtu, nextStreaks, PATIENCE, relayedMtu, SMALLEST_PATH_MTU, type Streaks } from './choice.ts';

/** WireGuard answers traffic within 10 s, if only with a keepalive. */
const STALLED_MS = 12_000;
/** A peer that has sent nothing for this long, and answers no probe, is out of reach. */
const SILENT_MS = 25_000;
/** A size counts as too large once it has been lost this many times in a row, while small probes were answered. */
const FITS_KEPT = 3;

/** What the WireGuard device says of a peer. It changes the endpoint by itself, to wherever a packet last came from. */
export interface PeerStatus {
  endpoint: Endpoint | undefined;
  sent: number;
  received: number;
  isKeptAlive: boolean;
  /** The largest packet that is handed to WireGuard for the peer. */
  mtu: number;
}

/** The probes that one peer is sent in one round. */
export interface Visit {
  asked: Endpoint[];
  answered: Endpoint[];
  /** The endpoint to which probes of several sizes went, and the largest that arrived. */
  measured: Endpoint | undefined;
  fit: number;
}

/** What this node has learnt of the ways to one peer. */
export class Contact {
  status: PeerStatus | undefined;
  streaks: Streaks = new Map();
  /** Where it says that others see it. */
  told: Endpoint[] = [];
  /** Where its last direct probe came from. */
  source: Endpoint | undefined;
  /** Where it saw this node, if it answered directly when last asked. */
  seenAt: Endpoint | undefined;
  /** It has been looking for this node since the last visit. */
  isCalling = false;
  #visit: { at: number; sent: number };
  #heardAt = Number.NEGATIVE_INFINITY;
  #unansweredSince: number | undefined;
  #fits: { endpoint: Endpoint; sizes: number[] } | undefined;

  constructor(now: number) {
    this.#visit = { at: now, sent: 0 };
  }

  observe(status: PeerStatus | undefined, now: number): void {
    if ((status?.sent ?? 0) > (this.status?.sent ?? 0)) this.#unansweredSince ??= now;
    if ((status?.received ?? 0) > (this.status?.received ?? 0)) {
      this.#heardAt = now;
      this.#unansweredSince = undefined;
    }
    this.status = status;
  }

  get #streak(): number {
    return this.streaks.get(this.status?.endpoint ?? '') ?? 0;
  }

  /** Whether the present path is direct, and answered when last asked. */
  get isSettled(): boolean {
    return this.#streak > 0 && isDirect(this.status?.endpoint ?? '');
  }

  get lastFit(): number | undefined {
    return this.#fits?.endpoint === this.status?.endpoint ? this.#fits?.sizes.at(-1) : undefined;
  }

  isOutOfReach(now: number): boolean {
    return this.#streak <= (this.status?.received ? -PATIENCE : -1) && now - this.#heardAt > SILENT_MS;
  }

  /** Grows with the time since the last visit, and faster for a peer in trouble or in use, so none waits for ever. */
  urgency(now: number): number {
    const isSending = (this.status?.sent ?? 0) > this.#visit.sent;
    const isStalled = isSending && now - (this.#unansweredSince ?? now) > STALLED_MS;
    const isChanging = !this.isSettled && [...this.streaks.values()].some((streak) => streak > 0 && streak < PATIENCE);
    const weight = isChanging || isStalled || this.isCalling ? 256 : isSending ? 16 : 1;
    return weight * (now - this.#visit.at);
  }

  /** `known` are the ways that the peer need not tell of: its advertised addresses, and the relays. */
  begin(known: Endpoint[], now: number): Visit {
    const current = this.status?.endpoint;
    const others = this.isSettled ? [] : [this.source, ...this.told, ...known];
    this.#visit = { at: now, sent: this.status?.sent ?? 0 };
    this.isCalling = false;
    this.seenAt = undefined;
    const measured = current !== undefined && isDirect(current) ? current : undefined;
    return { asked: unique([current, ...others].filter(isDefined)), answered: [], measured, fit: SMALLEST_PATH_MTU };
  }

  end({ asked, answered, measured, fit }: Visit): void {
    this.streaks = nextStreaks(this.streaks, asked, answered);
    if (measured === undefined || !answered.includes(measured)) return;
    const earlier = this.#fits?.endpoint === measured ? this.#fits.sizes : [];
    this.#fits = { endpoint: measured, sizes: [...earlier, fit].slice(-FITS_KEPT) };
  }

  /** Nothing for a direct path that has not been measured. */
  mtuOf(endpoint: Endpoint, deviceMtu: number): number | undefined {
    if (!isDirect(endpoint)) return relayedMtu(deviceMtu);
    if (this.#fits?.endpoint !== endpoint) return undefined;
    return directMtu(endpoint, Math.max(...this.#fits.sizes), deviceMtu);
  }
}

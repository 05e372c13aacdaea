import type { MiddlewareHandler } from 'hono';
import type { Outcome } from '../../core/protocol/audit.ts';
import { sameJson } from '../../core/util/collections.ts';
import { ApiError } from '../http/errors.ts';
import type { Call, Guarded, Route } from '../http/route.ts';
import { unownedValues } from '../secrets/records.ts';
import { type Escort, withEscort } from '../store/escort.ts';
import type { Ref } from '../store/store.ts';
import { keyOf, MAX_WRITES_PER_COMMIT, type Write } from '../store/table.ts';
import { callerIn, objectIn, recordingOf } from './describe.ts';
import type { AuditRecord } from './records.ts';
import type { AuditContext } from './trail.ts';

/** A backup is many calls, any of which gives data away. */
const BACKUP_RECORD_EVERY_MS = 60_000;

const isRefusal = (status: number): boolean => status === 401 || status === 403 || status === 429;

/** The vault notes a value before it stores it, which changes nothing that a user can see. */
const isChange = (write: Write): boolean => write.kind !== 'check' && keyOf(write).pk !== unownedValues.pk;

/** Puts the route's calls in the audit trail. It stands in the place of `guard`, which it runs first. */
export function audited(
  context: AuditContext,
  route: Route,
  guard: MiddlewareHandler<Guarded>,
): MiddlewareHandler<Guarded> {
  const recording = recordingOf(route);
  const { backupRecordedAt } = context.trail;

  async function begin(c: Call, call: AuditedCall): Promise<void> {
    if (route.action !== 'backup.create') return call.start();
    const [{ token }, now] = [callerIn(c), context.clock.now()];
    if (now < (backupRecordedAt.get(token) ?? -Infinity) + BACKUP_RECORD_EVERY_MS) return;
    await call.start();
    backupRecordedAt.set(token, now);
  }

  return async (c, next) => {
    const call = new AuditedCall(context, route, c);
    // A client asks what a path is, with HEAD, before it copies.
    const kind = c.req.method === 'HEAD' ? 'none' : recording;
    try {
      const reply = await guard(c, async () => {
        if (kind === 'session') await begin(c, call);
        await (kind === 'change' ? withEscort(call.escort, next) : next());
      });
      const status = c.get('verdict') === 'refused' ? 403 : (reply ?? c.res).status;
      // Past the guard, the 401 or 403 of a call to a registry is the registry's own.
      if (kind !== 'none' || (isRefusal(status) && route.action !== 'registry.call')) await call.end(status);
      return reply;
    } catch (error) {
      // Hono has made replies of the route's errors, so this is the guard's, or a record that could not be written.
      if (error instanceof ApiError && isRefusal(error.status)) await call.end(error.status);
      throw error;
    }
  };
}

/** One call's place in the trail. */
class AuditedCall {
  /** One for each object that it has tried to change, so that a retry writes the same record again. */
  readonly #changes = new Map<string | undefined, { key: Ref<AuditRecord>; record: AuditRecord; isSaved: boolean }>();
  #session: { key: Ref<AuditRecord>; record: AuditRecord } | undefined;

  constructor(
    private readonly context: AuditContext,
    private readonly route: Route,
    private readonly c: Call,
  ) {}

  /** If this fails, the session does not open. */
  async start(): Promise<void> {
    const record = this.#record('started');
    this.#session = { key: this.context.trail.newKey(record.at), record };
    await this.context.trail.put(this.#session.key, record);
  }

  readonly escort: Escort = async (writes, commit) => {
    if (!writes.some(isChange)) return commit(writes);
    const { trail } = this.context;
    const record = this.#record('ok');
    const change = this.#changes.get(record.object) ?? { key: trail.newKey(record.at), record, isSaved: false };
    this.#changes.set(record.object, change);
    if (change.isSaved) return commit(writes);

    const hasRoom = writes.length < MAX_WRITES_PER_COMMIT;
    if (!hasRoom) await trail.put(change.key, { ...change.record, outcome: 'started' });
    const result = await commit(hasRoom ? [...writes, trail.writeOf(change.key, change.record)] : writes);
    change.isSaved ||= result === 'committed';
    if (!hasRoom && change.isSaved) await trail.put(change.key, change.record);
    return result;
  };

  /** The caller's answer is settled, and any change has its record, so a failure here is only logged. */
  async end(status: number): Promise<void> {
    const outcome = isRefusal(status) ? 'refused' : status >= 400 ? 'failed' : 'ok';
    try {
      await (this.#session ? this.#endSession(this.#session, outcome, status) : this.#endCall(outcome, status));
    } catch (err) {
      this.context.log.warn({ err, ...this.#record(outcome), status }, 'cannot write to the audit trail');
    }
  }

  async #endSession(
    { key, record }: { key: Ref<AuditRecord>; record: AuditRecord },
    outcome: Outcome,
    status: number,
  ): Promise<void> {
    const { trail } = this.context;
    const named = { ...record, ...objectIn(this.c) };
    if (outcome === 'ok') return sameJson(named, record) ? undefined : trail.put(key, named);
    // After a fault of ours or the node's, the session may have opened all the same.
    if (status >= 500) return trail.put(key, { ...named, outcome, status });
    await trail.putBounded({ ...named, outcome, status });
    await trail.withdraw(key);
  }

  async #endCall(outcome: Outcome, status: number): Promise<void> {
    const { trail } = this.context;
    const changes = [...this.#changes.values()];
    const last = changes.findLast(({ isSaved }) => isSaved);
    if (last) return outcome === 'ok' ? undefined : trail.put(last.key, { ...last.record, outcome: 'partial', status });
    // A commit whose answer was lost may have been made, and its record with it.
    for (const { key } of changes) if (await trail.has(key)) return;
    const record = this.#record(outcome);
    if (outcome !== 'ok') await trail.putBounded({ ...record, status });
    else if (recordingOf(this.route) === 'change' && this.c.var.verdict !== 'dry-run')
      await trail.put(trail.newKey(record.at), record);
  }

  #record(outcome: Outcome): AuditRecord {
    const { c, route } = this;
    const { action, method, path } = route;
    const pattern = `${method} ${path.replace(/\{.*\}/, '')}`;
    return { at: this.context.clock.now(), ...callerIn(c), action, route: pattern, ...objectIn(c), outcome };
  }
}

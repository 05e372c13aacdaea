import { type Duplex, duplexPair, PassThrough } from 'node:stream';
import { Exchange } from '../../../core/protocol/tunnel/messages.ts';
import { PATIENCE_MS } from '../../../core/protocol/tunnel/stream-protocol.ts';
import { readBody } from '../../http/body.ts';
import { badRequest } from '../../http/errors.ts';
import type { Call } from '../../http/route.ts';
import { takeOver, upgradeOf } from '../../http/upgrade.ts';
import type { Context } from '../../runtime/context.ts';
import { PolledEnd } from './polled-end.ts';
import { type End, noSuchTunnel, otherSide, type Side, type Tunnels } from './tunnels.ts';

interface Joint {
  /** Those who have yet to come. */
  awaited: Partial<Record<Side, string>>;
  from: Record<Side, PassThrough>;
  stopWaiting(): void;
}

/** For a server that is one process: it joins the client's connection to the node's, and stores nothing. */
export class JoinedTunnels implements Tunnels {
  readonly transport = 'upgrade';
  readonly #joints = new Map<string, Joint>();
  /** By the tunnel's ID and the client's owner. */
  readonly #polled = new Map<string, PolledEnd>();

  async create({ clock }: Context, id: string, owners: Record<Side, string>): Promise<void> {
    // By now an end that is alone has given up, and has said why.
    const stopWaiting = clock.after(2 * PATIENCE_MS, () => {
      this.#joints.delete(id);
      for (const side of ['client', 'node'] as const) if (joint.awaited[side]) leave(joint, side);
    });
    const from = { client: new PassThrough(), node: new PassThrough() };
    const joint: Joint = { awaited: { ...owners }, from, stopWaiting };
    this.#joints.set(id, joint);
  }

  async serve(context: Context, end: End, c: Call): Promise<Response> {
    if (end.side === 'client' && !upgradeOf(c) && c.req.header('Content-Type') === 'application/json') {
      const { value } = await readBody(c.req, Exchange);
      return c.json(this.#polledEnd(context, end).exchange(value));
    }
    if (!upgradeOf(c)) {
      throw badRequest('a tunnel needs "Upgrade: tcp"; a proxy in front of the server must pass that header on');
    }
    const joint = this.#claim(end);
    join(joint, end.side, takeOver(context, c));
    return c.body(null);
  }

  wire(_context: Context, end: End): Duplex {
    const [near, far] = duplexPair();
    near.once('close', () => far.destroy());
    join(this.#claim(end), end.side, far);
    return near;
  }

  #polledEnd(context: Context, end: End): PolledEnd {
    const key = `${end.id} ${end.owner}`;
    const polled =
      this.#polled.get(key) ?? new PolledEnd(this.wire(context, end), context.clock, () => this.#polled.delete(key));
    this.#polled.set(key, polled);
    return polled;
  }

  #claim({ id, side, owner }: End): Joint {
    const joint = this.#joints.get(id);
    if (joint?.awaited[side] !== owner) throw noSuchTunnel();
    delete joint.awaited[side];
    if (joint.awaited[otherSide(side)]) return joint;
    this.#joints.delete(id);
    joint.stopWaiting();
    return joint;
  }
}

function join(joint: Joint, side: Side, connection: Duplex): void {
  connection.once('close', () => leave(joint, side));
  connection.pipe(joint.from[side]);
  joint.from[otherSide(side)].pipe(connection);
  if (connection.destroyed) leave(joint, side);
}

/** What the end has sent is still delivered, and what is sent to it is dropped. */
function leave({ from }: Joint, side: Side): void {
  from[side].end();
  from[otherSide(side)].unpipe().resume();
}

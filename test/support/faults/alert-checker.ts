import { deepStrictEqual, ok } from 'node:assert';
import { WEBHOOKS_API, WebhookReply } from '../../../core/protocol/alerts.ts';
import { groupBy } from '../../../core/util/collections.ts';
import { alertStateKey } from '../../../functions/alerts/records.ts';
import type { SimCluster } from '../sim/cluster.ts';
import { isSigned, Receiver } from '../sim/receiver.ts';
import type { Weather } from './weather.ts';

/** The longest wait for a retry, and a sweep. */
const SECONDS_TO_DELIVER = 370;

/** One webhook that lasts through the storm, to a receiver that often fails, and another that comes and goes. */
export class AlertChecker {
  private constructor(
    private readonly cluster: SimCluster,
    private readonly weather: Weather,
    private readonly receiver: Receiver,
  ) {}

  static async start(cluster: SimCluster, weather: Weather): Promise<AlertChecker> {
    const receiver = await new Receiver(cluster, 'lasting').add();
    receiver.answer = () => ({ status: weather.strikes(2) ? 500 : 200 });
    return new AlertChecker(cluster, weather, receiver);
  }

  async move(): Promise<unknown> {
    const { cluster, weather } = this;
    if (!weather.strikes(4)) return;
    // Time for a grace to run out, so that messages are sent while the storm lasts.
    if (weather.strikes(3)) return cluster.clock.advance(30_000);
    if (weather.strikes(2)) return cluster.docker.ok('DELETE', `${WEBHOOKS_API}/passing`);
    await new Receiver(cluster, 'passing').add();
    if (weather.strikes(2)) cluster.internet.sites.delete('passing.test');
  }

  /** For the calm. It removes the webhooks, since a problem's end may be announced a quarter of an hour late. */
  async finish(): Promise<void> {
    const { cluster, receiver } = this;
    const list = async () => WebhookReply.array().parse(await cluster.docker.get(WEBHOOKS_API));
    for (let waited = 0; (await list())[0].Waiting > 0; waited += 5) {
      ok(waited < SECONDS_TO_DELIVER, 'an alert is still not delivered');
      await cluster.advance(5);
    }
    const { sent, tracked } = (await cluster.context.store.get(alertStateKey)).value;
    const { tries, messages, secret } = receiver;
    deepStrictEqual(messages.length, sent, 'a message was lost, or was sent under two IDs');
    ok(
      tries.every(({ headers, body }) => isSigned(secret, headers, body)),
      'a signature is wrong',
    );
    const times = messages.map(({ timestamp }) => Date.parse(timestamp));
    ok(
      times.slice(1).every((at, index) => at - times[index] >= 30_000),
      'messages came out of order, or in a flood',
    );

    const histories = groupBy(
      messages.flatMap(({ alerts }) => alerts),
      ({ kind, id }) => `${kind}/${id}`,
    );
    for (const [key, history] of histories) {
      ok(
        history.every(({ status }, at) => status === (at % 2 === 0 ? 'firing' : 'resolved')),
        `${key} did not take turns at firing and resolving`,
      );
    }
    const firing = [...histories].filter(([, history]) => history.length % 2 === 1).map(([key]) => key);
    const announced = tracked.filter(({ isAnnounced }) => isAnnounced);
    deepStrictEqual(firing.sort(), announced.map(({ kind, id }) => `${kind}/${id}`).sort(), 'the receiver is misled');

    const lasting = tracked.filter(({ clearsAt }) => clearsAt === undefined);
    const idsOf = (kind: string) => lasting.flatMap((each) => (each.kind === kind ? [each.id] : [])).sort();
    const paused = (await cluster.docker.get('/services')).filter((each) =>
      each.UpdateStatus?.State.endsWith('paused'),
    );
    deepStrictEqual(idsOf('update-paused'), paused.map(({ ID }) => ID).sort(), 'alerts and updates disagree');
    deepStrictEqual(idsOf('node-down'), [], 'a node that is back still counts as down');

    for (const { ID } of await list()) await cluster.docker.ok('DELETE', `${WEBHOOKS_API}/${ID}`);
  }
}

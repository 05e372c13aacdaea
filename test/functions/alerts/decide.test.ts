import { expect, test } from 'vitest';
import type { Alert, AlertKind } from '../../../core/protocol/alerts.ts';
import { decideAlerts } from '../../../functions/alerts/decide.ts';
import type { Finding } from '../../../functions/alerts/findings.ts';
import { alertsPayload, inert } from '../../../functions/alerts/message.ts';
import { signedHeaders } from '../../../functions/alerts/post.ts';
import type { AlertState } from '../../../functions/alerts/records.ts';

const START = 1e12;
const explanation = { cause: 'c'.repeat(300), fix: 'f'.repeat(300) };
const some = (kind: AlertKind, length: number): Finding[] =>
  Array.from({ length }, (_, at) => ({ kind, id: `${kind}${at}`, name: `x${at}`, explanation }));

/** Looks every five seconds. */
function play(seconds: number, findingsAt: (second: number) => Finding[]) {
  let state: AlertState = { tracked: [], ended: [], sent: 0, sentAt: 0 };
  let largest = 0;
  const ids = new Set<string>();
  const messages: { second: number; alerts: Alert[]; headings: string[] }[] = [];
  for (let second = 0; second <= seconds; second += 5) {
    const findings = findingsAt(second);
    for (const { id } of findings) ids.add(id);
    const { alerts, state: next } = decideAlerts(state, { findings, ids, now: START + second * 1000 });
    const payload = alertsPayload('c', alerts, START);
    state = next;
    largest = Math.max(largest, JSON.stringify(state).length, JSON.stringify(payload).length);
    if (alerts.length > 0) messages.push({ second, alerts, headings: payload.text.match(/^[A-Z]+: [^:]+/gm) ?? [] });
  }
  return { messages, largest, state };
}

test.each([100, 5000])(
  '%i nodes that go down over a minute make one small message, and so does their return',
  (all) => {
    const share = (second: number) => Math.ceil(all * Math.max(0, Math.min(1, (second + 1) / 60)));
    const { messages, largest, state } = play(600, (second) => [
      ...some('node-down', share(second)).slice(share(second - 300)),
      ...some('service-failing', second < 300 ? 3 : 0),
    ]);
    expect(messages.map(({ headings }) => headings)).toEqual([
      [`FIRING: ${all} nodes down`, 'FIRING: 3 services short of tasks or crashing'],
      [`RESOLVED: ${all} nodes down`, 'RESOLVED: 3 services short of tasks or crashing'],
    ]);
    expect(largest).toBeLessThan(30_000);
    expect(state.tracked).toEqual([]);
  },
);

test('nodes that never stop going down hold a message for at most 95 s', () => {
  expect(play(200, (second) => some('node-down', 1 + second / 5)).messages[0].second).toBe(95);
});

test('one more problem is announced when there are already too many to name', () => {
  const { messages } = play(300, (second) => some('job-failed', second < 200 ? 30 : 31));
  expect(messages[1].alerts).toMatchObject([{ id: '*', status: 'firing', count: 6 }]);
});

test.each([
  { away: 30, heard: ['firing', 'resolved'] },
  { away: 300, heard: ['firing', 'resolved', 'firing', 'resolved'] },
])('a service that fails for two hours, with gaps of $away s, is announced as $heard', ({ away, heard }) => {
  const { messages } = play(9000, (second) =>
    some('service-failing', Number(second < 7200 && second % (90 + away) < 90)),
  );
  expect(messages.map(({ alerts }) => alerts[0].status)).toEqual(heard);
});

test('a problem that ends within its grace leaves no trace', () => {
  const { messages, state } = play(200, (second) => some('service-failing', Number(second < 55)));
  expect([messages, state.tracked]).toEqual([[], []]);
});

test.each([
  ['<!channel> & <https://a|b>', '&lt;!channel&gt; &amp; &lt;https://a|b&gt;'],
  ['@everyone', '@_everyone'],
  ['[x](www.evil.test)', '[x]_(www.evil.test)'],
  ['n1.example.com lacks ghcr.io/a/b@sha256:0f', 'n1.example.com lacks ghcr.io/a/b@sha256:0f'],
  ['It has 1.5 GiB. Fix: wait.', 'It has 1.5 GiB. Fix: wait.'],
])('%s can neither mention nor disguise a link, and its names can be pasted', (text, shown) => {
  expect(inert(text).replaceAll('\u200b', '_')).toBe(shown);
});

test("the signature is that of the Standard Webhooks libraries' own example", () => {
  const [secret, id] = ['whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw', 'msg_p5jXN8AQM9LWM0D4loKWxJek'];
  expect(signedHeaders(secret, id, '{"test": 2432232314}', 1614265330_000)).toEqual({
    'webhook-id': id,
    'webhook-timestamp': '1614265330',
    'webhook-signature': 'v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=',
  });
});

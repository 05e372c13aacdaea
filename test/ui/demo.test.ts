import { once } from 'node:events';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { HttpClient, UPGRADE_HEADERS } from '../../platform/http-client.ts';
import { type Demo, startDemo } from '../support/demo/demo.ts';

let demo: Demo;
beforeAll(async () => {
  demo = await startDemo({ assets: async () => undefined });
});
afterAll(() => demo?.stop());

const PATIENTLY = { timeout: 60_000, interval: 250 };

test('the demo has its two problems and no others, while the shop rolls out', async () => {
  await expect.poll(() => demo.docker.updateStatus('shop_web'), PATIENTLY).toMatchObject({ State: 'updating' });
  const errors = async () =>
    (await demo.docker.get('/starling/diagnosis')).Diagnoses.flatMap(({ Name, Problems }) =>
      Problems.filter(({ Severity }) => Severity !== 'notice').map(({ Kind }) => `${Name}: ${Kind}`),
    );
  await expect.poll(errors, PATIENTLY).toEqual(['backoffice_mailer: exited', 'backoffice_recommender: unplaced']);
});

test("a task's terminal is a toy shell that says so", async () => {
  const [{ ID }] = await demo.docker.running('shop_cache');
  const { Id } = await demo.docker.ok('POST', `/containers/${ID}/exec`, { Cmd: ['sh'], Tty: true, AttachStdin: true });
  const headers = { ...UPGRADE_HEADERS, authorization: `Bearer ${demo.tokens.ops}` };
  const client = new HttpClient(new URL(demo.url), {});
  const { socket } = await client.open(`/exec/${Id}/start`, { method: 'POST', headers, body: '{"Tty":true}' });
  let shown = '';
  socket.on('data', (part) => (shown += part)).write('echo hx\x7fi\rexit\r');
  await once(socket, 'end');
  socket.destroy();
  expect(shown).toMatch(/^A demo has no containers.*\r\nhi\r\n/s);
});

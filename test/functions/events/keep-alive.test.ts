import { expect, test } from 'vitest';
import { paddingFor } from '../../../functions/handlers/lambda/padding.ts';
import { simulate } from '../../support/sim/cluster.ts';

test("a keep-alive joins no line that an agent reads, as the first release's tells a repeat by its text", async () => {
  const cluster = await simulate({ nodes: 0 });
  const { secret } = await cluster.addNode({}, 'Manager');
  const reply = await cluster.fetch('/events?until=1', { headers: { Authorization: `Bearer ${secret}` } });
  expect(String(paddingFor(reply.headers.get('Content-Type'), false).keepAlive)).toBe('\n');
});

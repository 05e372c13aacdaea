import { describe, expect, test, vi } from 'vitest';
import { AGENT_API } from '../../../core/protocol/agent.ts';
import { createApi } from '../../../functions/app/api.ts';
import { createContext } from '../../../functions/app/context.ts';
import { Inbox } from '../../../functions/requests/inbox.ts';
import { type SimCluster, simulate } from '../../support/sim/cluster.ts';
import type { SimNode } from '../../support/sim/node.ts';

const BOTH = 'stdout=1&stderr=1';
const GLOBAL = { Mode: { Global: {} } };

/** A client of a process of its own, which learns of chunks only from the table. */
async function open(sim: SimCluster, path: string, ports = sim.ports) {
  const api = createApi(await createContext(ports), { trusted: true });
  const response = await sim.until(Promise.resolve(api.request(path)));
  const body = (response.body as ReadableStream<Uint8Array>).getReader();
  const parts: Uint8Array[] = [];
  const next = async () => {
    const { value } = await body.read();
    if (value) parts.push(value);
    return value !== undefined;
  };
  const bytes = () => Buffer.concat(parts);
  return {
    response,
    next,
    bytes,
    leave: () => sim.until(body.cancel()),
    async toEnd() {
      while (await next());
    },
    /** Each frame as its stream's number and its text. */
    frames() {
      const frames: string[] = [];
      for (let rest = bytes(); rest.length > 0; rest = rest.subarray(8 + rest.readUInt32BE(4))) {
        frames.push(`${rest[0]} ${rest.toString('latin1', 8, 8 + rest.readUInt32BE(4))}`);
      }
      return frames;
    },
  };
}

async function read(sim: SimCluster, path: string) {
  const client = await open(sim, path);
  await sim.until(client.toEnd());
  return client.frames();
}

async function follow(sim: SimCluster, path: string, ports = sim.ports) {
  const client = await open(sim, `${path}&follow=1`, ports);
  const ended = client.toEnd();
  await sim.advance(1);
  return { ...client, ended };
}

const logOn = (node: SimNode) => node.engine.running()[0].log;

function stored(sim: SimCluster, kinds = /(inbox|request|lease)#/) {
  const keys = [...sim.storage.auxiliary.range(Buffer.from('i'), Buffer.from('j'))].map(({ key }) => String(key));
  return keys.filter((key) => kinds.test(key));
}

async function everywhere(nodes: number) {
  const sim = await simulate({ nodes });
  await sim.docker.create('web', GLOBAL);
  await sim.advance(1);
  for (const node of sim.nodes) logOn(node).write(`from ${node.hostname}\n`);
  return sim;
}

describe('reading logs', () => {
  test('selects by service, task and node, and leaves nothing in the table', async () => {
    const sim = await everywhere(2);
    await sim.docker.create('other', GLOBAL);
    await sim.advance(1);
    sim.node('n2').engine.running()[1].log.write('other\n');

    expect((await read(sim, `/services/web/logs?${BOTH}`)).sort()).toEqual(['1 from n1\n', '1 from n2\n']);
    expect(await read(sim, `/services/web/logs?${BOTH}&node=n2`)).toEqual(['1 from n2\n']);
    expect(await read(sim, `/tasks/${sim.running('web')[0].task.id}/logs?${BOTH}`)).toEqual(['1 from n1\n']);
    expect(await read(sim, `/nodes/n2/logs?${BOTH}`)).toEqual(['1 from n2\n', '1 other\n']);
    expect(stored(sim)).toEqual([]);
  });

  test('applies streams, tail, since, timestamps and details', async () => {
    const sim = await everywhere(1);
    const [{ log, task }] = sim.running();
    await sim.advance(10);
    const now = sim.clock.now();
    log.write('oops\n', { stream: 'stderr', attributes: 'a=b%20c,com.docker.swarm.task.id=forged,z=1' });
    const path = '/services/web/logs?';

    expect(await read(sim, `${path}stdout=1`)).toEqual(['1 from n1\n']);
    for (const query of ['stderr=1', `${BOTH}&tail=1`, `${BOTH}&tail=-1&since=${now / 1000}`]) {
      expect(await read(sim, path + query), query).toEqual(['2 oops\n']);
    }
    const ids = `com.docker.swarm.node.id=${task.nodeId},com.docker.swarm.service.id=${task.spec.serviceId},com.docker.swarm.task.id=${task.id}`;
    expect(await read(sim, `${path}stderr=1&timestamps=1&details=1`)).toEqual([
      `2 ${new Date(now).toISOString().replace('Z', '000001Z')} a=b%20c,${ids},z=1 oops\n`,
    ]);
  });

  test("a terminal's bytes arrive unframed and unchanged, whatever they are and however long the line", async () => {
    const sim = await simulate({ nodes: 1 });
    const output = Buffer.from(Array.from({ length: 300_000 }, (_, at) => (at < 256 ? at : 1)));
    sim.defineImage('app:1', { output: [output.toString('latin1')] });
    await sim.docker.create('web', { TaskTemplate: { ContainerSpec: { TTY: true } } });
    await sim.advance(1);
    const client = await open(sim, `/services/web/logs?${BOTH}`);
    await sim.until(client.toEnd());
    expect(client.response.headers.get('Content-Type')).toBe('application/vnd.docker.raw-stream');
    expect(client.bytes().equals(output)).toBe(true);
  });

  test.each([
    ['/services/web/logs', 400, /at least one stream/],
    [`/services/web/logs?${BOTH}&tail=few`, 400, /invalid tail 'few'/],
    [`/services/web/logs?${BOTH}&since=yesterday`, 400, /invalid since 'yesterday'/],
    [`/services/web/logs?${BOTH}&until=5`, 400, /until/],
    [`/services/web/logs?${BOTH}&node=n9`, 404, /node n9 not found/],
    [`/tasks/none/logs?${BOTH}`, 404, /task none not found/],
  ])('refuses %s', async (path, status, message) => {
    const sim = await everywhere(1);
    expect(await sim.docker.call('GET', path)).toMatchObject({
      status,
      body: { message: expect.stringMatching(message) },
    });
  });

  test('names a task whose log cannot be read', async () => {
    const sim = await simulate({ nodes: 1 });
    await sim.docker.create('web', { TaskTemplate: { LogDriver: { Name: 'none' } } });
    await sim.advance(1);
    expect(await read(sim, `/services/web/logs?${BOTH}`)).toEqual([
      expect.stringMatching(`^3 .*task ${sim.running()[0].task.id} cannot be read: configured logging driver`),
    ]);
  });

  test.each([
    ['has just fallen silent', 0, 17_000],
    ['is down', 30, 1_000],
  ])('gives the rest, and then names a node that %s', async (_, seconds, withinMs) => {
    const sim = await everywhere(3);
    sim.node('n2').isCutOff = true;
    await sim.advance(seconds);
    const began = sim.clock.now();
    expect((await read(sim, `/services/web/logs?${BOTH}`)).sort()).toEqual([
      '1 from n1\n',
      '1 from n3\n',
      expect.stringMatching(`^3 .*incomplete log stream.*node ${sim.node('n2').id} \\(n2\\) is not available\n$`),
    ]);
    expect(sim.clock.now() - began).toBeLessThan(withinMs);
  });

  test('gives the lines of all tasks in time order, also with tail, and with a node silent', async () => {
    const sim = await simulate({ nodes: 3 });
    await sim.docker.create('web', { replicas: 6 });
    await sim.advance(1);
    const containers = sim.running();
    const written: { text: string; from: (typeof containers)[number] }[] = [];
    for (let at = 0; at < 60; at++) {
      const line = { text: `${at} `.padEnd(30_000, '.'), from: containers[sim.random(containers.length)] };
      line.from.log.write(line.text);
      written.push(line);
      await sim.clock.advance(1);
    }
    const numbers = async (query = '') =>
      (await read(sim, `/services/web/logs?${BOTH}${query}`)).map((frame) => frame.split(' ')[1]);
    const numbersOf = (lines: typeof written) => lines.map(({ text }) => text.split(' ')[0]);

    expect(await numbers()).toEqual(numbersOf(written));
    const lastOfEach = written.filter((line) => line === written.findLast(({ from }) => from === line.from));
    expect(await numbers('&tail=1')).toEqual(numbersOf(lastOfEach));
    sim.node('n2').isCutOff = true;
    const elsewhere = written.filter(({ from }) => from.task.nodeId !== sim.node('n2').id);
    expect(await numbers()).toEqual([...numbersOf(elsewhere), 'Error']);
  });

  test('a node whose lines come later is held back, for longer than a silent one is waited for', async () => {
    const sim = await everywhere(2);
    const [early, late] = sim.nodes.map(logOn);
    for (const log of [early, late]) {
      for (let at = 0; at < 300; at++) log.write('.'.repeat(10_000));
      await sim.advance(1);
    }
    const client = await open(sim, `/services/web/logs?${BOTH}`);
    while (early.linesRead < 290) {
      await sim.until(client.next());
      await sim.advance(5);
    }
    expect(late.linesRead).toBeLessThan(200);
    await sim.until(client.toEnd());
    expect(client.frames().map((frame) => frame[0])).toEqual(Array(602).fill('1'));
  });

  test('an engine that never answers does not hang the reader', async () => {
    const sim = await everywhere(1);
    vi.spyOn(sim.node('n1').engine, 'logs').mockReturnValue(new Promise(() => {}));
    expect(await read(sim, `/services/web/logs?${BOTH}`)).toEqual([expect.stringMatching(/^3 .*no answer within/)]);
  });

  test('a slow reader holds the engine back, for as long as it likes, and loses nothing', async () => {
    const sim = await everywhere(1);
    const log = logOn(sim.node('n1'));
    const lines = Array.from({ length: 600 }, (_, at) => `${String(at).padEnd(10_000, '.')}\n`);
    for (const line of lines) log.write(line);
    const client = await open(sim, `/services/web/logs?${BOTH}&tail=600`);
    await sim.until(client.next());
    await sim.advance(300);
    expect(stored(sim, /inbox#/)).toHaveLength(4);
    expect(log.linesRead).toBeLessThan(200);

    await sim.until(client.toEnd());
    expect(client.frames().join('') === lines.map((line) => `1 ${line}`).join('')).toBe(true);
  });
});

describe('following logs', () => {
  test('shows new tasks from their first line, also on a node that had none, and ends with the service', async () => {
    const sim = await simulate({ nodes: 2 });
    sim.defineImage('app:1', { output: ['hello\n'] });
    await sim.docker.create('web');
    await sim.advance(1);
    const client = await follow(sim, `/services/web/logs?${BOTH}&tail=0`);
    await sim.advance(120);
    sim.running()[0].log.write('later\n');
    await sim.advance(2);
    await sim.docker.scale('web', 3);
    await sim.advance(4);
    expect(sim.spread().sort()).toEqual([1, 2]);

    await sim.docker.ok('DELETE', '/services/web');
    await sim.until(client.ended);
    expect(client.frames()).toEqual(['1 later\n', '1 hello\n', '1 hello\n']);
  });

  test('warns once of a lost node, and carries on from the same line when it is back', async () => {
    const sim = await everywhere(3);
    const client = await follow(sim, `/services/web/logs?${BOTH}`);
    const n2 = sim.node('n2');
    await n2.stop();
    logOn(n2).write('unseen\n');
    await sim.advance(60);
    logOn(sim.node('n1')).write('meanwhile\n');
    await sim.advance(2);
    await n2.start();
    await sim.advance(10);
    expect(client.frames().slice(3)).toEqual([
      `2 starling: warning: node ${n2.id} (n2) is not available\n`,
      '1 meanwhile\n',
      '1 unseen\n',
    ]);
    await client.leave();
  });

  test('HEAD subscribes to nothing', async () => {
    const sim = await everywhere(1);
    const { Token: token } = await sim.docker.ok('POST', '/starling/tokens', { Name: 'reader', Role: 'read-only' });
    expect((await sim.clientWith(token).call('HEAD', `/services/web/logs?${BOTH}&follow=1`)).status).toBe(200);
    await sim.advance(1);
    expect(stored(sim)).toEqual([]);
  });

  test('the node stops when the reader leaves', async () => {
    const sim = await everywhere(1);
    const client = await follow(sim, `/services/web/logs?${BOTH}`);
    expect(logOn(sim.node('n1')).readers).toBe(1);
    await client.leave();
    await sim.advance(6);
    expect(logOn(sim.node('n1')).readers).toBe(0);
    expect(stored(sim)).toEqual([]);
  });

  test.each(['the function is killed', 'it is cut off'])('the node stops when %s', async (fault) => {
    const sim = await everywhere(1);
    let isKilled = false;
    const clock = {
      now: () => sim.clock.now(),
      after: (ms: number, callback: () => void) => sim.clock.after(ms, () => isKilled || callback()),
    };
    await follow(sim, `/services/web/logs?${BOTH}`, { ...sim.ports, clock });
    expect(logOn(sim.node('n1')).readers).toBe(1);
    if (fault === 'it is cut off') sim.node('n1').isCutOff = true;
    else isKilled = true;
    await sim.advance(31);
    expect(logOn(sim.node('n1')).readers).toBe(0);
  });

  test('a stream with a time limit says why it ends', async () => {
    const sim = await everywhere(1);
    const settings = { ...sim.ports.settings, maxStreamMs: 120_000 };
    const client = await follow(sim, `/services/web/logs?${BOTH}`, { ...sim.ports, settings });
    await sim.advance(121);
    await client.ended;
    expect(client.frames()).toEqual(['1 from n1\n', expect.stringMatching(/^3 .*after 2 minutes.*--since/)]);
    expect(logOn(sim.node('n1')).readers).toBe(0);
  });
});

describe('the request channel', () => {
  const post = (sim: SimCluster, node: SimNode, path: string, body: object) =>
    sim.clientWith(node.secret).call('POST', `${AGENT_API}/requests/${path}`, body);

  async function ask(sim: SimCluster, type: string) {
    const inbox = await Inbox.open(sim.context, sim.clock.now() + 60_000);
    const id = await inbox.ask(sim.node('n1').id, type, { a: 1 });
    await sim.advance(1);
    const collect = async () => {
      const answers = [];
      for await (const { items, end } of inbox.collect()) answers.push({ items, end });
      return answers;
    };
    return { id, collect };
  }

  test('lost and repeated messages, and lost replies to chunks, change nothing', async () => {
    const sim = await everywhere(1);
    const logs = vi.spyOn(sim.node('n1').engine, 'logs');
    const send = sim.queues.send.bind(sim.queues);
    vi.spyOn(sim.queues, 'send')
      .mockResolvedValueOnce()
      .mockImplementation(async (...message) => void (await Promise.all([send(...message), send(...message)])));
    const fetch = sim.fetch.bind(sim);
    const seen = new Set<string>();
    vi.spyOn(sim, 'fetch').mockImplementation(async (path, init) => {
      const response = await fetch(path, init);
      if (!path.includes('/requests/') || seen.has(String(init.body))) return response;
      seen.add(String(init.body));
      await new Promise<void>((resolve) => sim.clock.after(1500, resolve));
      throw new Error('connection reset');
    });

    const client = await follow(sim, `/services/web/logs?${BOTH}`);
    await sim.advance(15);
    logOn(sim.node('n1')).write('again\n');
    await sim.advance(10);
    expect(client.frames()).toEqual(['1 from n1\n', '1 again\n']);
    expect(logs).toHaveBeenCalledOnce();
    await client.leave();
  });

  test('only the node asked may answer, and only its first attempt is given the request', async () => {
    const sim = await simulate({ nodes: 2 });
    const [n1, n2] = sim.nodes;
    await n1.stop();
    const { id, collect } = await ask(sim, 'exec');
    const [first, second] = [{ attempt: 'a'.repeat(25) }, { attempt: 'b'.repeat(25) }];

    expect((await post(sim, n2, `${id}/accept`, first)).status).toBe(403);
    expect((await post(sim, n2, `${id}/chunks`, { number: 0, content: { items: ['n2'] } })).status).toBe(403);
    const given = { request: { type: 'exec', params: { a: 1 } } };
    expect((await post(sim, n1, `${id}/accept`, first)).body).toMatchObject(given);
    expect((await post(sim, n1, `${id}/accept`, first)).body).toMatchObject(given);
    expect((await post(sim, n1, `${id}/accept`, second)).body).toEqual({ validForMs: 0 });
    expect((await post(sim, n1, `${id}/chunks`, { number: 0, content: { items: ['x'.repeat(300_000)] } })).status).toBe(
      413,
    );
    await post(sim, n1, `${id}/chunks`, { number: 0, content: { items: ['n1'], end: {} } });
    expect(await collect()).toEqual([{ items: ['n1'], end: {} }]);
  });

  test('an agent that has advertised a type of request and has no handler for it says so', async () => {
    const sim = await simulate({ nodes: 1 });
    sim.node('n1').engine.features = ['request/constructor'];
    await sim.advance(30);
    const { collect } = await ask(sim, 'constructor');
    expect(await collect()).toEqual([
      { items: [], end: { error: expect.stringMatching(/^its agent, .* no "constructor" requests/) } },
    ]);
  });
});

// Requests sent and lost while a service under steady HTTP load is updated, scaled down and drained.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { printTable } from '../support/bench/figures.ts';
import { eventually, IMAGE, type Process } from '../support/lab/index.ts';
import { httpGet, httpLoad } from '../support/lab/traffic.ts';
import { BACKENDS, LiveCluster } from '../support/live-cluster.ts';

const SERVER = ['sh', '-c', 'hostname > /tmp/index.html; exec httpd -f -h /tmp'];
const BRISK = ['--detach', '--no-resolve-image'];
const FREEZE_MS = 20_000;
const STREAM_STALL_MS = 12_000;

test.for(BACKENDS)('rollouts on the %s backend', { timeout: 900_000 }, async (backend, { onTestFinished }) => {
  const cluster = await LiveCluster.start(backend);
  onTestFinished(() => cluster.close(), 120_000);
  const { docker, lab, nodes, controlPlane } = cluster;
  const create = (name: string, ...rest: string[]) =>
    docker.run('service', 'create', `--name=${name}`, ...BRISK, '--init', '--network=front', ...rest);
  const update = (...flags: string[]) => docker.run('service', 'update', ...BRISK, ...flags, 'web');

  // n1 has the client and none of the servers, so that its agent can be frozen. A task there would be replaced.
  const [n1] = nodes;
  await docker.run('network', 'create', '--driver=overlay', '--attachable', 'front');
  const check = ['--health-cmd=wget -qO- 127.0.0.1', '--health-interval=1s', '--health-retries=100'];
  const rolling = ['--replicas=4', '--update-parallelism=2', '--update-monitor=1s'];
  await create('web', '--constraint=node.hostname!=n1', '--publish=8080:80', ...check, ...rolling, IMAGE, ...SERVER);
  await eventually('n1 carries it', () => n1.engine.docker.run('network', 'inspect', 'front'), 240_000);
  const client = await n1.engine.docker.run('run', '--detach', '--network=front', IMAGE, 'sleep', '1d');
  const pid = await n1.engine.docker.run('inspect', '--format={{.State.Pid}}', client);
  const [{ Id }] = JSON.parse(await docker.run('network', 'inspect', 'front'));
  const [{ Endpoint }] = JSON.parse(await docker.run('service', 'inspect', 'web'));
  const [virtualIp] = Endpoint.VirtualIPs.find(({ NetworkID }) => NetworkID === Id).Addr.split('/');
  const ingressUrls = nodes.map(({ host }) => `http://${host.address}:8080`);
  // The service counts as running before the nodes have heard of it.
  await eventually(
    'every way reaches all four tasks',
    async () => {
      const inside = `for _ in 1 2 3 4; do timeout 3 wget -qO- ${virtualIp}; done`;
      expect(new Set(await n1.engine.docker.lines('exec', client, 'sh', '-ec', inside)).size).toBe(4);
      for (const url of ingressUrls) expect(new Set(await httpGet(lab.hub, Array(4).fill(url))).size).toBe(4);
    },
    240_000,
  );

  const running = async () => (await cluster.containers('web')).flat();
  const rows = [];
  async function measure(title: string, survivors: number, replicas: number, change: () => Promise<unknown>) {
    const before = await running();
    const loads = [httpLoad(n1.host, Array(3).fill(`http://${virtualIp}`), pid), httpLoad(lab.hub, ingressUrls)];
    await Promise.all(loads.map((load) => load.waitFor(/\n/)));
    const began = performance.now();
    await change();
    const isDone = async () => {
      const now = await running();
      expect([now.filter((id) => before.includes(id)).length, now.length]).toEqual([survivors, replicas]);
    };
    await eventually(`${title} is done`, isDone, 240_000);
    await cluster.untilReplicas('web', `${replicas}/${replicas}`);
    const seconds = Math.round((performance.now() - began) / 1000);
    await sleep(3_000);
    rows.push([title, seconds, ...(await Promise.all(loads.map(tally))).flat()]);
  }

  for (const order of ['start-first', 'stop-first']) {
    await measure(`Update, ${order}`, 0, 4, () => update('--force', `--update-order=${order}`));
  }
  await measure(`Update, with one agent frozen for ${FREEZE_MS / 1000} s`, 0, 4, async () => {
    n1.agent.signal('SIGSTOP');
    await update('--force', '--update-order=start-first');
    await sleep(FREEZE_MS);
    n1.agent.signal('SIGCONT');
  });
  if (controlPlane.aws) {
    const { aws } = controlPlane;
    await aws.control('setStreamDelay', STREAM_STALL_MS);
    await measure(`Scale from 4 to 3, with the stream ${STREAM_STALL_MS / 1000} s late`, 3, 3, () =>
      update('--replicas=3'),
    );
    await aws.control('setStreamDelay', 0);
    await update('--replicas=4');
    await cluster.untilReplicas('web', '4/4');
  }
  await measure('Scale from 4 to 2', 2, 2, () => update('--replicas=2'));
  await measure('Drain a node', 1, 2, () => docker.run('node', 'update', '--availability=drain', 'n3'));

  printTable([[`On ${backend}`, 'Seconds', 'Sent by virtual IP', 'Lost', 'Sent by ingress', 'Lost'], ...rows]);
});

/** A reply is whole if it is a task's host name. */
async function tally(load: Process): Promise<number[]> {
  const replies = (await load.stop()).stdout.trim().split('\n');
  const lost = replies.flatMap((reply, at) => (/^[0-9a-f]{12}$/.test(reply) ? [] : [`request ${at + 1} ${reply}`]));
  if (lost.length > 0) console.log(`Lost: ${lost.slice(0, 10).join('; ')}`);
  return [replies.length, lost.length];
}

import { once } from 'node:events';
import { readdir, readFile, readlink, writeFile } from 'node:fs/promises';
import { request } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { EXAMPLE, ExampleStack, PASSWORD } from '../support/example-stack.ts';
import { consistently, DockerCli, describeInLab, eventually, IMAGE } from '../support/lab/index.ts';
import { type Backend, LiveCluster, type LiveNode } from '../support/live-cluster.ts';

const SERVICES = ['admin_proxy', 'admin_store', 'admin_web'];

// The tests of each backend are steps of one story, over one cluster.
let cluster: LiveCluster;
let docker: DockerCli;
let manager: LiveNode;
let stack: ExampleStack;

describeInLab("a stack and the manager's socket, on three engines", () => {
  useCluster('embedded', 3, 'traefik');
  stackDeploys();
  clientsFindIt();
  socketServes();
  stackComesBack();
  socketGoes();
}, ['traefik', 'prometheus']);

describeInLab('a stack on the aws backend', () => {
  useCluster('aws', 1, 'stand-in');
  test('it can be removed and deployed again at once, is served by its socket, and goes', async () => {
    await stack.deploy([]);
    await docker.run('stack', 'rm', 'admin');
    await stack.deploy([]);
    await cluster.untilReplicas('admin_web', '2/2');
    await cluster.untilReplicas('admin_proxy', '1/1');
    await eventually('the socket lists the stack', async () => {
      const { inside } = await socketOf('admin_proxy', manager);
      expect(await inside.run('stack', 'ls', '--format={{.Name}} {{.Services}}')).toBe('admin 3');
    });
    await docker.run('stack', 'rm', '--detach=false', 'admin');
    expect(await containers()).toEqual([]);
  });
}, ['java']);

function useCluster(backend: Backend, size: number, proxy: 'traefik' | 'stand-in') {
  beforeAll(async () => {
    cluster = await LiveCluster.start(backend, { size });
    docker = cluster.docker;
    manager = cluster.node('n1');
    stack = await ExampleStack.prepare(cluster, proxy);
  });
  afterAll(() => cluster?.close());
  beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(cluster.lab.logs())));
}

const containers = async () => (await Promise.all(SERVICES.map((name) => cluster.containers(name)))).flat(2);
const fetchPage = (url: string) => cluster.lab.hub.run(['busybox', 'timeout', '15', 'busybox', 'wget', '-qO-', url]);

/** The stock CLI on the very socket that the node's container of a service has. */
async function socketOf(service: string, node: LiveNode) {
  const [id] = await node.containers(service);
  const pid = await node.engine.docker.run('inspect', '--format={{.State.Pid}}', id);
  const socketPath = `/proc/${pid}/root/var/run/docker.sock`;
  return { id, socketPath, inside: new DockerCli(node.host, { DOCKER_HOST: `unix://${socketPath}` }) };
}

/** A holder works in the folder of its socket. */
async function holdersOn({ host }: LiveNode) {
  const pids = (await readdir('/proc')).filter((name) => /^\d+$/.test(name));
  const folders = await Promise.all(pids.map((pid) => readlink(`/proc/${pid}/cwd`).catch(() => '')));
  return pids.filter((_, at) => folders[at].startsWith(join(host.dir, 'agent/socket/full.tool'))).map(Number);
}

function stackDeploys() {
  test('the example deploys and is listed; deploying it again restarts nothing, and prunes what has left it', async () => {
    await docker.run('network', 'create', '--driver=overlay', 'shared');
    const extra = {
      image: IMAGE,
      command: 'sleep 1d',
      init: true,
      networks: ['shared'],
      deploy: { update_config: { monitor: '100ms' } },
    };
    await stack.deploy(['--detach=false'], { services: { extra }, networks: { shared: { external: true } } });
    const before = await containers();
    expect(before).toHaveLength(4);
    expect(await docker.run('stack', 'ls', '--format={{.Name}} {{.Services}}')).toBe('admin 4');
    const tasks = await docker.lines('stack', 'ps', '--format={{.Name}} {{.CurrentState}}', 'admin');
    expect(tasks.map((task) => task.split(' ', 2).join(' ')).sort()).toEqual(
      ['extra.1', 'proxy.1', 'store.1', 'web.1', 'web.2'].map((name) => `admin_${name} Running`),
    );

    expect(await stack.deploy(['--prune'])).toContain('Removing service admin_extra');
    await eventually('the stack lists its services', async () => {
      const rows = await docker.lines('stack', 'services', '--format={{.Name}} {{.Replicas}} {{.Ports}}', 'admin');
      expect(rows.map((row) => row.trim())).toEqual([
        'admin_proxy 1/1 *:8000->80/tcp',
        'admin_store 1/1',
        'admin_web 2/2',
      ]);
    });
    await consistently(1000, async () =>
      expect(
        await docker.lines(
          'stack',
          'ps',
          '--quiet',
          '--filter=name=admin_web',
          '--filter=name=admin_proxy',
          '--filter=name=admin_store',
          'admin',
        ),
      ).toHaveLength(4),
    );
    expect(await containers()).toEqual(before);
  });
}

function stackComesBack() {
  test('stack rm can be followed at once by stack deploy, and leaves only the external network', async () => {
    const before = await containers();
    await docker.run('stack', 'rm', 'admin');
    await stack.deploy(['--detach=false']);
    const web = (await cluster.containers('admin_web')).map((ids) => ids.filter((id) => !before.includes(id)));
    const at = web.findIndex((ids) => ids.length > 0);
    await eventually('the new web reaches the new store', async () => {
      const ask = ['timeout', '15', 'wget', '-qO-', 'http://store:5432/password'];
      expect(await cluster.nodes[at].engine.docker.run('exec', web[at][0], ...ask)).toBe(PASSWORD);
    });

    await docker.run('stack', 'rm', '--detach=false', 'admin');
    expect(await containers()).toEqual([]);
    for (const kind of ['service', 'secret', 'config', 'network']) {
      expect(await docker.run(kind, 'ls', '--quiet', '--filter=label=com.docker.stack.namespace')).toBe('');
    }
    expect(await docker.run('network', 'inspect', '--format={{.Scope}}', 'shared')).toBe('swarm');
  });
}

function clientsFindIt() {
  test.concurrent("Traefik routes to the web's replicas by their labels, from any node's port", async () => {
    const replicas = (await cluster.containers('admin_web')).flat().map((id) => id.slice(0, 12));
    await eventually('every node answers, and from both replicas', async () => {
      const answered = new Set<string>();
      for (const { host } of cluster.nodes) answered.add(await fetchPage(`http://${host.address}:8000/`));
      expect([...answered].sort()).toEqual(replicas.sort());
    });
    const site = `http://${cluster.node('n3').host.address}:8000`;
    expect(await fetchPage(`${site}/cgi-bin/store`)).toBe(PASSWORD);
    expect(await fetchPage(`${site}/uploads.ini`)).toBe((await readFile(join(EXAMPLE, 'uploads.ini'), 'utf8')).trim());
  });

  test.concurrent("the proxy's socket only reads, and the trail has what it was refused", async () => {
    const { id, inside } = await socketOf('admin_proxy', manager);
    for (const call of [
      ['service', 'rm', 'admin_web'],
      ['swarm', 'join-token', 'manager'],
      ['kill', id],
    ]) {
      expect((await inside.attempt(...call)).stderr).toMatch(/this socket is read-only/);
    }
    await eventually('the refusals are recorded', async () => {
      const listed = await cluster.starling.run('audit', '--token=service:admin_proxy', '--since=1h');
      expect(listed).toMatch(/service:admin_proxy +[\d.]+ +socket.call +DELETE \/services\/admin_web +- +refused/);
    });
  });

  test.concurrent("Prometheus finds the tasks, services and nodes through the proxy's socket", async () => {
    const { socketPath } = await socketOf('admin_proxy', manager);
    const { hub } = cluster.lab;
    const scrape_configs = ['tasks', 'services', 'nodes'].map((role) => ({
      job_name: role,
      dockerswarm_sd_configs: [{ role, host: `unix://${socketPath}`, refresh_interval: '2s' }],
    }));
    await writeFile(join(hub.dir, 'prometheus.yml'), JSON.stringify({ scrape_configs }));
    const flags = [
      '--config.file=prometheus.yml',
      '--storage.tsdb.path=metrics',
      '--web.listen-address=127.0.0.1:9090',
    ];
    const prometheus = hub.spawn(['prometheus', ...flags], { cwd: hub.dir });

    const addresses = await Promise.all(
      cluster.nodes.map(async (node) => {
        const format = '--format={{range .NetworkSettings.Networks}}{{.IPAddress}} {{end}}';
        const ids = await node.containers('admin_store');
        return ids.length === 0 ? [] : (await node.engine.docker.run('inspect', format, ...ids)).split(' ');
      }),
    );
    await eventually('it lists them', async () => {
      const { activeTargets } = JSON.parse(await fetchPage('http://127.0.0.1:9090/api/v1/targets')).data;
      const found = (job: string) =>
        activeTargets.map((target) => target.discoveredLabels).filter((labels) => labels.job === job);
      const values = (job: string, label: string) =>
        [...new Set(found(job).map((labels) => labels[`__meta_dockerswarm_${label}`]))].sort();
      expect(values('nodes', 'node_hostname')).toEqual(['n1', 'n2', 'n3']);
      expect(values('services', 'service_name')).toEqual(SERVICES);
      expect(values('tasks', 'task_id')).toEqual(
        (await docker.lines('stack', 'ps', '--format={{.ID}}', '--no-trunc', 'admin')).sort(),
      );
      const store = found('tasks').find((labels) => labels.__meta_dockerswarm_service_name === 'admin_store');
      expect(store).toMatchObject({
        __meta_dockerswarm_network_name: 'admin_back',
        __meta_dockerswarm_node_hostname: 'n1',
      });
      expect(addresses.flat().map((address) => `${address}:80`)).toContain(store.__address__);
    });
    await prometheus.stop();
  });
}

function socketServes() {
  test("a task's docker.sock is the cluster and its engine on a manager, and only the engine on a worker", async () => {
    const mount = '--mount=type=bind,src=/var/run/docker.sock,dst=/var/run/docker.sock';
    await cluster.createSleeper('tool', '--mode=global', '--restart-condition=on-failure', mount);
    await cluster.untilSpread('tool', [1, 1, 1]);

    const worker = await socketOf('tool', cluster.node('n2'));
    expect(await worker.inside.run('info', '--format={{.Name}} {{.Swarm.LocalNodeState}}')).toBe('n2 inactive');
    expect(await holdersOn(cluster.node('n2'))).toEqual([]);

    const { id, inside, socketPath } = await socketOf('tool', manager);
    expect(await inside.run('info', '--format={{.Name}} {{.Swarm.NodeAddr}}')).toBe(`n1 ${manager.host.address}`);
    expect(await inside.run('node', 'inspect', 'self', '--format={{.Description.Hostname}}')).toBe('n1');
    expect(await inside.lines('ps', '--quiet', '--no-trunc', '--filter=name=tool')).toEqual([id]);
    const input = 'x'.repeat(1 << 20);
    expect(await inside.runWith({ input }, 'exec', '--interactive', id, 'wc', '-c')).toBe(String(input.length));
    expect(await inside.runWith({ input: 'hello' }, 'run', '--rm', '--interactive', IMAGE, 'cat')).toBe('hello');
    // The engine answers these so fast that it can be done before the request has been passed on in full.
    const headers = { 'Content-Type': 'application/json' };
    for (let count = 0; count < 100; count++) {
      const call = request({ socketPath, method: 'POST', path: '/containers/missing/exec', headers }).end(
        '{"Cmd":["true"]}',
      );
      const [reply] = await once(call, 'response');
      expect(await text(reply)).toMatch(/No such container/);
    }

    const seen = () => inside.run('node', 'inspect', 'n3', '--format={{.Spec.Labels}}');
    expect(await seen()).toBe('map[]');
    await inside.run('node', 'update', '--label-add=disk=ssd', 'n3');
    expect(await seen()).toBe('map[disk:ssd]');
    const trail = JSON.parse(await cluster.starling.run('audit', '--token=service:tool', '--limit=600', '--json'));
    expect(trail).toContainEqual(expect.objectContaining({ Action: 'node.update', Outcome: 'ok' }));
    expect(trail).toContainEqual(expect.objectContaining({ Object: `POST /containers/${id}/exec` }));
  });

  test('the label takes the full socket from a running service, on a worker too', async () => {
    const mount = '--mount=type=bind,src=/var/run/docker.sock,dst=/var/run/docker.sock';
    await cluster.createSleeper('reader', '--constraint=node.hostname==n2', mount);
    await cluster.untilSpread('reader', [0, 1, 0]);
    await docker.run('service', 'update', '--detach', '--label-add=starling.socket=read-only', 'reader');
    await eventually('its new task can only read', async () => {
      const { id, inside } = await socketOf('reader', cluster.node('n2'));
      expect(await inside.lines('ps', '--quiet', '--no-trunc', '--filter=name=reader')).toEqual([id]);
      expect((await inside.attempt('exec', id, 'true')).stderr).toMatch(/this socket is read-only/);
    });
    await docker.run('service', 'rm', 'reader');
  });

  test("overlays are the cluster's and bridges the engine's, in one list", async () => {
    const { inside } = await socketOf('tool', manager);
    await inside.run('network', 'create', '--driver=overlay', '--attachable', 'wide');
    await inside.run('network', 'create', 'near');
    await eventually('the node carries the overlay', () => manager.engine.docker.run('network', 'inspect', 'wide'));
    const rows = await inside.lines('network', 'ls', '--format={{.Name}} {{.Scope}}');
    const shared = ['admin_back', 'admin_front', 'ingress', 'shared', 'wide'].map((name) => `${name} swarm`);
    expect(rows.sort()).toEqual(
      [...shared, ...['bridge', 'host', 'near', 'none'].map((name) => `${name} local`)].sort(),
    );
    expect(await inside.lines('network', 'inspect', '--format={{.Driver}}', 'wide', 'near')).toEqual([
      'overlay',
      'bridge',
    ]);
    await inside.run('network', 'rm', 'wide', 'near');
    expect((await docker.attempt('network', 'inspect', 'wide')).code).toBe(1);
    expect((await manager.engine.docker.attempt('network', 'inspect', 'near')).code).toBe(1);

    for (const driver of ['overlay', 'bridge']) {
      await inside.run('network', 'create', `--driver=${driver}`, '--label=spare', `spare-${driver}`);
    }
    const pruned = await inside.lines('network', 'prune', '--force', '--filter=label=spare');
    expect(pruned).toEqual(['Deleted Networks:', 'spare-bridge', 'spare-overlay']);
  });

  test('the socket outlives a killed agent, and a task that loses it to a killed holder is replaced', async () => {
    const { id, inside } = await socketOf('tool', manager);
    const holders = await holdersOn(manager);
    expect(holders).toHaveLength(1);
    await manager.agent.stop('SIGKILL');
    const askedMeanwhile = inside.lines('node', 'ls', '--quiet');
    await manager.startAgent();
    expect(await askedMeanwhile).toHaveLength(3);
    expect([await manager.containers('tool'), await holdersOn(manager)]).toEqual([[id], holders]);

    await manager.agent.stop();
    process.kill(holders[0], 'SIGKILL');
    await manager.startAgent();
    await eventually('the new task has a socket that works', async () => {
      expect(await (await socketOf('tool', manager)).inside.run('service', 'ps', '--no-trunc', 'tool')).toMatch(
        /held the manager/,
      );
    });
  });

  test('demotion ends open streams and leaves only the engine, and promotion restores the cluster', async () => {
    const { id, inside } = await socketOf('tool', manager);
    const events = inside.spawn('events', '--since=1m', '--format={{.Type}} {{.Action}}');
    await Promise.all([events.waitFor(/^container start$/m), events.waitFor(/^node update$/m)]);
    await docker.run('node', 'demote', 'n1');
    await events.finish(20_000);
    await eventually('the cluster is closed', async () => {
      expect((await inside.attempt('service', 'ls')).stderr).toMatch(/This node is not a swarm manager/);
    });
    expect(await inside.run('info', '--format={{.Swarm.ControlAvailable}}')).toBe('false');
    expect(await inside.run('exec', id, 'echo', 'still here')).toBe('still here');
    await docker.run('node', 'promote', 'n1');
    expect(await inside.lines('node', 'ls', '--quiet')).toHaveLength(3);
  });
}

function socketGoes() {
  test('the holder goes with the last task that has the socket', async () => {
    expect(await holdersOn(manager)).toHaveLength(1);
    await docker.run('service', 'rm', 'tool');
    await eventually('the holder has gone', async () => expect(await holdersOn(manager)).toEqual([]));
  });
}

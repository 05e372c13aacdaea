import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, beforeEach, expect, test } from 'vitest';
import { confirmUnmounted } from '../../agent/csi/client/mount-points.ts';
import { LabPlugin, LabStorage, mountsUnder } from '../support/lab/csi-plugin.ts';
import { type DockerCli, describeInLab, eventually, type Host, IMAGE } from '../support/lab/index.ts';
import { run } from '../support/lab/process.ts';
import { BACKENDS, type Backend, LiveCluster, type LiveNode } from '../support/live-cluster.ts';
import type { Method } from '../support/sim/storage.ts';

/** Long enough that an agent can be killed and started again without its node being given up. */
const HEARTBEAT_MS = 3000;

/** Such a container stops only when it is killed. */
const STUBBORN = ['--stop-signal=SIGCONT', '--stop-grace-period=1h'];

const socketOn = (host: Host) => join(host.dir, 'csi.sock');
const mountsDirOn = (host: Host) => join(host.dir, 'csi');

for (const backend of BACKENDS) {
  describeInLab(`cluster volumes on the ${backend} backend`, () => suite(backend), [
    'losetup',
    ...(backend === 'aws' ? ['java'] : []),
  ]);
}

function suite(backend: Backend) {
  let cluster: LiveCluster;
  let docker: DockerCli;
  let storage: LabStorage;
  let plugins: LabPlugin[] = [];

  beforeAll(async () => {
    cluster = await LiveCluster.start(backend, {
      size: backend === 'aws' ? 2 : 3,
      heartbeatMs: HEARTBEAT_MS,
      agentFlags: (host) => [`--csi-plugin=disks=unix://${socketOn(host)}`, `--csi-dir=${mountsDirOn(host)}`],
    });
    docker = cluster.docker;
    storage = new LabStorage(join(cluster.lab.dir, 'storage'));
    plugins = cluster.nodes.map(
      ({ name, host }) => new LabPlugin(storage, name, socketOn(host), { topology: { zone: 'a' }, maxVolumes: 8 }),
    );
  });
  afterAll(async () => {
    for (const plugin of plugins) plugin.close();
    await cluster?.close();
  });
  beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(storage.history(), cluster.lab.logs())));
  afterEach(() => expect(storage.violations).toEqual([]));

  const createVolume = (name: string, ...flags: string[]) =>
    docker.run('volume', 'create', '--driver=disks', ...flags, name);
  const inspect = async (name: string) => JSON.parse(await docker.run('volume', 'inspect', name))[0];
  const mounted = () => cluster.nodes.map(({ host }) => mountsUnder(mountsDirOn(host)).length);
  const onNode = (name: string) => `--constraint=node.hostname==${name}`;
  const mounting = (volume: string, more = '') => `--mount=type=cluster,src=${volume},dst=/data${more}`;

  /** Waits for a service's one container, other than on the given node. */
  const whereIs = (service: string, notOn?: LiveNode) =>
    eventually(`${service} runs`, async () => {
      const containers = await cluster.containers(service);
      const node = cluster.nodes.find((each, at) => each !== notOn && containers[at]?.length);
      if (!node) throw new Error(await docker.run('service', 'ps', '--no-trunc', service));
      const id = containers[cluster.nodes.indexOf(node)]?.[0] ?? '';
      return {
        node,
        sh: (script: string) => node.engine.docker.run('exec', id, 'sh', '-c', script),
        refusal: async (script: string) => (await node.engine.docker.attempt('exec', id, 'sh', '-c', script)).stderr,
      };
    });

  async function removeVolumes(...names: string[]) {
    await docker.run('volume', 'rm', ...names);
    await eventually('the volumes are deleted', async () =>
      expect(await docker.run('volume', 'ls', '--quiet')).toBe(''),
    );
    expect([...storage.volumes.keys()]).toEqual([]);
    expect(mounted()).toEqual(cluster.nodes.map(() => 0));
  }

  test('a volume waits for its plugin, and follows its task off a drained node', async () => {
    await docker.runWith({ input: 'open sesame' }, 'secret', 'create', 'key', '-');
    await createVolume(
      'db',
      '--type=mount',
      '--required-bytes=1M',
      '--opt=tier=fast',
      '--secret=password=key',
      '--topology-required=zone=a',
    );
    await eventually('the volume says what it waits for', async () =>
      expect((await inspect('db')).Status.Error).toMatch(/runs plugin disks \(cannot connect to unix:.*ENOENT/),
    );
    await Promise.all(plugins.map((plugin) => plugin.listen()));
    await cluster.createSleeper('db', mounting('db'));
    const first = await whereIs('db');
    await first.sh('echo hello > /data/file');

    const [from] = JSON.parse(await docker.run('node', 'inspect', first.node.name));
    expect(from.Description.CSIInfo).toMatchObject([
      {
        PluginName: 'disks',
        NodeID: `csi-${first.node.name}`,
        MaxVolumesPerNode: 8,
        AccessibleTopology: { Segments: { zone: 'a' } },
      },
    ]);
    expect((await inspect('db')).ClusterVolume).toMatchObject({
      Info: {
        VolumeID: 'vol-db',
        CapacityBytes: 2 ** 20,
        VolumeContext: { tier: 'fast' },
        AccessibleTopology: [{ Segments: { zone: 'a' } }],
      },
      PublishStatus: [{ NodeID: from.ID, State: 'published' }],
    });
    expect(await docker.run('volume', 'ls', '--cluster')).toMatch(/db\s+disks\s+active\s+in use \(1 node\)/);
    expect((await docker.attempt('volume', 'rm', 'db')).stderr).toContain('volume is still in use');

    await eventually('every plugin is ready', async () =>
      expect(await docker.run('node', 'inspect', ...cluster.nodes.map(({ name }) => name))).toMatch(
        new RegExp(`("NodeID": "csi-[^]*){${plugins.length}}`),
      ),
    );
    await docker.run('node', 'update', '--availability=drain', from.ID);
    const second = await whereIs('db', first.node);
    expect(await second.sh('cat /data/file')).toBe('hello');
    expect(mountsUnder(mountsDirOn(first.node.host))).toEqual([]);
    await docker.run('node', 'update', '--availability=active', from.ID);

    await docker.run('volume', 'update', '--availability=drain', 'db');
    await eventually('the volume is let go of', async () =>
      expect((await inspect('db')).ClusterVolume.PublishStatus ?? []).toEqual([]),
    );
    expect(await docker.run('service', 'ps', '--no-trunc', 'db')).toContain(
      'attached to volume which is being drained',
    );
    await docker.run('service', 'rm', 'db');
    await removeVolumes('db');

    const stay = ['attach', 'stage', 'publish', 'unpublish', 'unstage', 'detach'];
    expect(storage.calls.map(({ method }) => method)).toEqual(['create', ...stay, ...stay, 'delete']);
    for (const { method, request } of storage.calls.filter(
      ({ method }) => !['unpublish', 'unstage'].includes(method),
    )) {
      expect(request, method).toMatchObject({ secrets: { password: 'open sesame' } });
    }
  });

  if (backend === 'aws') return;

  test("a stack's tasks get a read-only member of a group, and a block device", async () => {
    await createVolume('shared', '--type=mount', '--group=pages', '--scope=multi', '--sharing=all');
    await createVolume('raw', '--type=block');
    await writeFile(join(storage.folderOf('vol-shared'), 'index'), 'page');
    const service = (source: string, readOnly: boolean) => ({
      image: IMAGE,
      init: true,
      command: ['sleep', '1d'],
      volumes: [{ type: 'cluster', source, target: '/data', read_only: readOnly }],
    });
    const stack = {
      services: { reader: service('group:pages', true), disk: service('raw', false) },
      volumes: { raw: { external: true } },
      networks: { default: { external: true, name: 'host' } },
    };
    await docker.runWith(
      { input: JSON.stringify(stack) },
      'stack',
      'deploy',
      '--detach',
      '--resolve-image=never',
      '--compose-file=-',
      'app',
    );

    const reader = await whereIs('app_reader');
    expect(await reader.sh('cat /data/index')).toBe('page');
    expect(await reader.refusal('touch /data/other')).toContain('Read-only file system');
    const disk = await whereIs('app_disk');
    await disk.sh('test -b /data && printf bytes | dd of=/data conv=fsync');
    expect((await readFile(join(storage.folderOf('vol-raw'), 'disk'), 'latin1')).slice(0, 5)).toBe('bytes');

    await docker.run(
      'service',
      'update',
      '--detach',
      '--no-resolve-image',
      '--mount-add=type=cluster,src=raw,dst=/data,readonly',
      'app_disk',
    );
    await eventually('the device is read-only', async () => {
      const again = await whereIs('app_disk');
      expect(await again.sh('head -c 5 /data')).toBe('bytes');
      expect(await again.refusal('printf bytes > /data')).toContain('Operation not permitted');
    });
    await docker.run('stack', 'rm', 'app');
    await removeVolumes('shared', 'raw');
  });

  test('an agent that is killed between any two steps loses no data and leaves nothing mounted', async () => {
    const node = cluster.node('n2');
    const killed: string[] = [];
    /** Before the call takes effect, and on the next attempt, after it has but before the reply. */
    const killAround = (method: Method) => {
      for (const afterEffect of [false, true]) {
        const kill = async () => {
          await node.agent.stop('SIGKILL');
          killed.push(`${afterEffect ? 'after' : 'before'} ${method}`);
          await node.startAgent();
          throw new Error('the caller has gone');
        };
        storage.on(method, kill, { times: 1, afterEffect });
      }
    };
    const steps: Method[] = ['stage', 'publish', 'unpublish', 'unstage'];
    for (const method of steps) killAround(method);

    await createVolume('hardy', '--type=mount');
    await cluster.createSleeper('hardy', mounting('hardy'), onNode('n2'));
    await (await whereIs('hardy')).sh('echo kept > /data/file');
    expect(mounted()).toEqual([0, 2, 0]);

    await docker.run(
      'service',
      'update',
      '--detach',
      '--no-resolve-image',
      '--constraint-rm=node.hostname==n2',
      '--constraint-add=node.hostname==n3',
      'hardy',
    );
    expect(await (await whereIs('hardy', node)).sh('cat /data/file')).toBe('kept');
    expect(mounted()).toEqual([0, 0, 2]);
    expect(killed).toEqual(steps.flatMap((method) => [`before ${method}`, `after ${method}`]));
    await docker.run('service', 'rm', 'hardy');
    await removeVolumes('hardy');
  });

  test('a mount that the plugin has left behind is noticed, and nothing in it is deleted', async () => {
    const onHost = join(cluster.lab.dir, 'left');
    await mkdir(onHost);
    await run(['mount', '-t', 'tmpfs', 'left', onHost]);
    await writeFile(join(onHost, 'file'), 'data');
    await expect(confirmUnmounted({ onHost, inPlugin: onHost })).rejects.toThrow('is still mounted');
    expect(await readFile(join(onHost, 'file'), 'utf8')).toBe('data');
  });

  test('a container that was created before a reboot starts only once its volume is back', async () => {
    const node = cluster.node('n1');
    const engine = node.engine.docker;
    await createVolume('boot', '--type=mount');
    await cluster.createSleeper('boot', mounting('boot'), onNode('n1'), ...STUBBORN);
    await (await whereIs('boot')).sh('echo before > /data/file');
    await docker.run('service', 'update', '--detach', '--no-resolve-image', '--stop-signal=SIGTERM', 'boot');
    await eventually('the successor has its container', async () =>
      expect(await docker.run('service', 'ps', '--format={{.CurrentState}}', 'boot')).toMatch(/^Ready/),
    );

    await node.agent.stop('SIGKILL');
    await engine.run('kill', ...(await node.containers('boot')));
    await run(['umount', ...mountsUnder(mountsDirOn(node.host))]);
    plugins[0]?.loseMounts();
    storage.fail('stage', 'still starting', { times: 4 });
    await node.startAgent();
    expect(await (await whereIs('boot')).sh('cat /data/file')).toBe('before');
    await docker.run('service', 'rm', 'boot');
    await removeVolumes('boot');
  });

  test("a dead node's volume moves once it is detached, and the node clears up when it returns", async () => {
    await createVolume('moving', '--type=mount');
    await cluster.createSleeper('moving', mounting('moving'), ...STUBBORN);
    const first = await whereIs('moving');
    await first.sh('echo saved > /data/file');

    const { node } = first;
    await node.agent.stop('SIGKILL');
    storage.unreachable.set(`csi-${node.name}`, () => true);
    const second = await whereIs('moving', node);
    expect(await second.sh('cat /data/file')).toBe('saved');
    expect([...storage.volume('vol-moving').attached]).toEqual([`csi-${second.node.name}`]);

    // Only the volume's revocation can end it within the hour.
    expect(await node.containers('moving')).toHaveLength(1);
    await node.startAgent();
    await eventually('the stale mounts have gone', () => expect(mountsUnder(mountsDirOn(node.host))).toEqual([]));
    expect(await node.containers('moving')).toEqual([]);
    expect(await second.sh('cat /data/file')).toBe('saved');
  });
}

import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { VERSION } from '../../core/util/version.ts';
import {
  built,
  consistently,
  DockerCli,
  describeInLab,
  type Engine,
  eventually,
  IMAGE,
  Lab,
  type Process,
} from '../support/lab/index.ts';
import { buildFirstRelease, type Commands } from '../support/lab/release.ts';
import { httpGet } from '../support/lab/traffic.ts';

const SECRET = 'open sesame';

const site = (port: number) => ({
  image: IMAGE,
  init: true,
  command: ['sh', '-c', 'echo started; exec httpd -f -h /run/secrets'],
  secrets: [{ source: 'word', target: 'index.html' }],
  ports: [`${port}:80`],
  deploy: { placement: { constraints: ['node.role==worker'] } },
});
const STACK = {
  version: '3.8',
  secrets: { word: { external: true } },
  services: {
    web: site(8080),
    tool: {
      image: IMAGE,
      init: true,
      command: 'sleep 1d',
      volumes: ['/var/run/docker.sock:/var/run/docker.sock'],
      deploy: { mode: 'global', placement: { constraints: ['node.role==manager'] } },
    },
  },
};

describeInLab('upgrading from the first release', suite, ['git', 'nft']);

// The tests are the steps of one upgrade.
function suite() {
  let lab: Lab;
  let today: Commands;
  let docker: DockerCli;
  /** The manager, and then the worker. */
  let engines: Engine[];
  let server: Process;
  let agents: Process[];
  let before: object;

  async function startServer({ starling }: Commands) {
    const { hub } = lab;
    server = hub.spawn([...starling, 'server', `--data-dir=${hub.dir}/server`, `--listen=${hub.address}:2378`]);
    await server.waitFor(/"listening"/);
  }

  async function startAgent({ agent }: Commands, { host, url }: Engine, ...flags: string[]) {
    const where = [`--data-dir=${host.dir}/agent`, `--docker-host=${url}`, `--advertise-addr=${host.address}`];
    const started = host.spawn([...agent, `--server=https://${lab.hub.address}:2378`, ...where, ...flags]);
    await started.waitFor(/connected to the control plane/);
    return started;
  }

  async function deploy(more = {}) {
    const file = join(lab.dir, 'stack.yml');
    await writeFile(file, JSON.stringify({ ...STACK, services: { ...STACK.services, ...more } }));
    await docker.run('stack', 'deploy', '--resolve-image=never', `--compose-file=${file}`, 'app');
  }

  const containerOf = ({ docker }: Engine, service: string) =>
    docker.run('ps', '--all', '--quiet', `--filter=label=com.docker.swarm.service.name=app_${service}`);

  /** What a restart of either service would change, in the cluster or on an engine. */
  async function identities() {
    const format = '--format={{.Id}} {{.State.Status}} {{.State.StartedAt}} {{.State.Pid}}';
    const inspect = async (engine: Engine, service: string) =>
      engine.docker.run('inspect', format, await containerOf(engine, service));
    return {
      tasks: await docker.lines('service', 'ps', '--format={{.ID}} {{.DesiredState}}', 'app_tool', 'app_web'),
      containers: [await inspect(engines[0], 'tool'), await inspect(engines[1], 'web')],
    };
  }

  /** Its secret is served by name over the overlay and on each node's port, and the manager's socket lists it. */
  const works = (service: string, port: number) =>
    eventually(`${service} works`, async () => {
      const [manager] = engines;
      const tool = await containerOf(manager, 'tool');
      expect(await manager.docker.run('exec', tool, 'timeout', '5', 'wget', '-qO-', service)).toBe(SECRET);
      const urls = engines.map(({ host }) => `http://${host.address}:${port}`);
      expect(await httpGet(lab.hub, urls)).toEqual([SECRET, SECRET]);
      const pid = await manager.docker.run('inspect', '--format={{.State.Pid}}', tool);
      const inside = new DockerCli(manager.host, { DOCKER_HOST: `unix:///proc/${pid}/root/var/run/docker.sock` });
      expect(await inside.lines('service', 'ls', '--format={{.Name}} {{.Replicas}}')).toContain(`app_${service} 1/1`);
    });

  const nothingRestarted = () => consistently(2000, async () => expect(await identities()).toEqual(before));

  beforeAll(async () => {
    lab = await Lab.create();
    let release: Commands;
    [release, engines, today] = await Promise.all([
      buildFirstRelease(join(lab.dir, 'release')),
      Promise.all(['n1', 'n2'].map((name) => lab.addEngine(name))),
      Promise.all([built('starling'), built('starling-agent')]).then(([starling, agent]) => ({ starling, agent })),
    ]);
    await startServer(release);
    docker = new DockerCli(lab.hub, { DOCKER_HOST: `unix://${lab.hub.dir}/server/docker.sock` });
    agents = await Promise.all(
      ['manager', 'worker'].map(async (role, at) =>
        startAgent(release, engines[at], `--join-token=${await docker.run('swarm', 'join-token', '--quiet', role)}`),
      ),
    );
    await docker.runWith({ input: SECRET }, 'secret', 'create', 'word', '-');
    await deploy();
    await works('web', 8080);
    before = await identities();
  });
  afterAll(() => lab?.close());
  beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(lab.logs())));

  test("today's server takes the folder over, and neither that nor the same stack again restarts anything", async () => {
    await server.stop();
    await startServer(today);
    await deploy();
    await works('web', 8080);
    await nothingRestarted();
  });

  test("the release's agents start, update, show and stop a service of today's server", async () => {
    await deploy({ second: site(8081) });
    await works('second', 8081);
    expect(await docker.run('service', 'logs', '--raw', 'app_second')).toBe('started');
    await deploy({ second: { ...site(8082), environment: ['CHANGED=1'] } });
    await works('second', 8082);
    await docker.run('service', 'rm', 'app_second');
    await eventually('its containers have gone', async () => expect(await containerOf(engines[1], 'second')).toBe(''));
    expect(await identities()).toEqual(before);
  });

  test("today's agent takes over one node and then the other, and restarts nothing", async () => {
    for (const [at, engine] of engines.entries()) {
      const inspect = () => docker.run('node', 'inspect', '--pretty', engine.host.name);
      expect(await inspect()).not.toContain('starling.agent.version');
      await agents[at].stop();
      await startAgent(today, engine);
      await eventually('it has told its version', async () =>
        expect(await inspect()).toContain(`starling.agent.version=${VERSION}`),
      );
      await works('web', 8080);
    }
    await deploy({ third: site(8083) });
    await works('third', 8083);
    await nothingRestarted();
  });
}

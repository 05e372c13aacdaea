import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { Findings } from '../../cli/deploy/compose/findings.ts';
import { SERVICE_KEYS } from '../../cli/deploy/compose/project.ts';
import { readSpellings } from '../../cli/deploy/compose/spellings.ts';
import { translate } from '../../cli/deploy/compose/translate.ts';
import { IGNORED, REFUSED, readProject } from '../../cli/deploy/compose/unmapped-keys.ts';

/** From what Compose would print. */
function read(services: Record<string, object>, rest: object = {}) {
  const findings = new Findings();
  const withImages = Object.entries(services).map(([key, service]) => [key, { image: 'app', ...service }]);
  const project = readProject({ services: Object.fromEntries(withImages), ...rest }, findings);
  const scope = { stack: 'shop', project, directory: '/home/me/shop', findings };
  const stack = translate(scope, { secret: new Map(), config: new Map() }, readSpellings([]));
  findings.throwFaults();
  return { ...stack, warnings: findings.warnings };
}

describe('a key that is not mapped', () => {
  test.each([
    [{ teleport: true }, 'teleport: this version of Starling does not know'],
    [{ deploy: { resources: { limits: { qubits: 1 } } } }, 'deploy.resources.limits.qubits: this version'],
    [{ volumes: [{ type: 'bind', bind: { idmap: true } }] }, 'volumes[0].bind.idmap: this version'],
    [{ constructor: 1 }, 'constructor: this version'],
    [{ volumes: [{ type: 'npipe' }] }, 'volumes[0].type: Invalid option'],
    [{ environment: { A: Buffer.from([0xe9]) } }, 'environment.A: is not UTF-8'],
    [{ networks: { a: { ipv4_address: '10.0.0.2' } } }, 'networks.a.ipv4_address: not supported'],
    [{ gpus: [{ device_ids: ['0'] }] }, 'gpus[0].device_ids: not supported'],
    [{ gpus: [{ capabilities: ['tpu'] }] }, 'gpus[0]: only GPUs'],
    [{ network_mode: 'service:vpn' }, 'network_mode: tasks of two services'],
    [{ security_opt: ['seccomp=./profile.json'] }, 'security_opt: expected no-new-privileges'],
    [{ shm_size: '1', labels: { 'starling.docker.shm_size': '2' } }, 'shm_size: clashes with the label'],
    [{ links: ['db:database'] }, 'links[0]: a link cannot rename; give db the alias database'],
    [{ ports: [{ host_ip: '127.0.0.1', target: 80 }] }, 'ports[0]: a port is published on every address'],
    [{ ports: [{ published: '1-99999999999', target: 80 }] }, 'ports[0]: publish a port or range'],
    [{ tmpfs: ['/run:uid=1'] }, "tmpfs[0]: a task's tmpfs cannot have uid=1"],
    [{ memswap_limit: '1' }, 'memswap_limit: needs a mem_limit'],
    [{ cpus: 1, cpu_quota: 1000 }, 'cpu_quota: clashes with cpus'],
    [{ restart: 'sometimes' }, 'restart: use "no"'],
    [{ entrypoint: [] }, 'entrypoint: an empty entrypoint'],
    [{ platform: 'windows/amd64' }, 'platform: nodes run Linux'],
    [{ scale: 2, deploy: { mode: 'global' } }, 'deploy.mode: global runs a task on every node'],
    [{ volumes: [{ type: 'cluster', source: 'disk' }] }, 'volumes[0]: define disk'],
    [{ volumes: [{ type: 'bind', volume: { nocopy: true } }] }, 'volumes[0].volume: these options do not apply'],
  ])('%j is refused', (web, fault) => {
    expect(() => read({ web })).toThrow(`services.web.${fault}`);
  });

  test.each([
    [{ container_name: 'web' }, 'container_name: ignored'],
    [{ build: { context: '.' } }, 'build: ignored'],
    [{ links: ['db'] }, 'links[0]: not needed'],
    [{ pull_policy: 'never' }, 'pull_policy: ignored'],
    [{ gpus: [{ count: -1 }] }, 'gpus[0]: each task reserves one GPU'],
    [{ network_mode: 'host', ports: [{ target: 80 }] }, 'ports: ignored'],
    [{ restart: 'always', deploy: { restart_policy: {} } }, 'restart: ignored'],
    [{ volumes: [{ type: 'bind', source: '/home/me/shop/www' }] }, 'volumes[0]: /home/me/shop/www is not copied'],
    [{ volumes: [{ type: 'bind', bind: { selinux: 'z' } }] }, 'volumes[0].bind.selinux: ignored'],
  ])('%j gives a warning', (web, warning) => {
    expect(read({ web }).warnings).toEqual([expect.stringContaining(`services.web.${warning}`)]);
  });

  test("is the user's own if it starts with x-", () => {
    expect(read({ web: { 'x-a': 1, deploy: { 'x-b': 1 } } }, { 'x-c': 1 }).warnings).toEqual([]);
  });

  test('is caught outside services too', () => {
    const rest = { jobs: {}, networks: { lan: { driver: 'macvlan' } }, volumes: { disk: { 'x-cluster-spec': {} } } };
    expect(() => read({ web: { networks: { lan: null } } }, rest)).toThrow(
      /jobs: this version.*\n.*networks.lan.driver: .*\n.*volumes.disk: a cluster volume needs a driver/,
    );
  });

  test("clashing options are found before the server's turn", () => {
    expect(() => read({ web: { uts: 'host', hostname: 'a' } })).toThrow('services.web: starling.docker.uts_mode');
  });
});

describe('depends_on', () => {
  const awaited = (migrate: object) =>
    read({ migrate, web: { depends_on: { migrate: { condition: 'service_completed_successfully' } } } });

  test.each([
    [{}, { ReplicatedJob: {} }, { Condition: 'none' }],
    [{ restart: 'no', scale: 2 }, { ReplicatedJob: { MaxConcurrent: 2, TotalCompletions: 2 } }, { Condition: 'none' }],
    [{ restart: 'on-failure:2' }, { ReplicatedJob: {} }, { Condition: 'on-failure', MaxAttempts: 2 }],
    [{ deploy: { mode: 'global' } }, { GlobalJob: {} }, { Condition: 'none' }],
    [{ deploy: { mode: 'replicated-job' } }, { ReplicatedJob: {} }, undefined],
  ])('%j is a job when another waits for it to complete', (migrate, mode, policy) => {
    const [job, web] = awaited(migrate).Services;
    expect([job?.Spec.Mode, job?.Spec.TaskTemplate?.RestartPolicy]).toEqual([mode, policy]);
    expect(web?.DependsOn).toEqual([{ Service: 'shop_migrate', Condition: 'service_completed_successfully' }]);
  });

  test.each([{ restart: 'always' }, { deploy: { restart_policy: { delay: '1s' } } }])('%j never completes', (db) => {
    expect(() => awaited(db)).toThrow('services.migrate: web waits for it to complete');
  });

  test('a job has no update config', () => {
    const { Services, warnings } = awaited({ deploy: { update_config: { order: 'start-first' } } });
    expect(Services[0]?.Spec.UpdateConfig).toBeUndefined();
    expect(warnings).toEqual([expect.stringContaining('update_config: ignored')]);
  });

  test('only a service that is not required may be absent', () => {
    const depends_on = { db: { condition: 'service_healthy' }, cache: {}, debug: { required: false } };
    expect(read({ web: { depends_on }, db: {}, cache: {} }).Services[0]?.DependsOn).toEqual([
      { Service: 'shop_db', Condition: 'service_healthy' },
      { Service: 'shop_cache', Condition: 'service_started' },
    ]);
    expect(() => read({ web: { depends_on }, db: { healthcheck: { disable: true } } })).toThrow(
      /depends_on.cache: no such service.*\n.*depends_on.db: the healthcheck of db is off/,
    );
  });
});

test.each([
  [{ restart: 'no' }, 'continue'],
  [{ restart: 'on-failure' }, undefined],
  [{ restart: 'no', scale: 2 }, undefined],
  [{ restart: 'no', deploy: { mode: 'global' } }, undefined],
  [{ restart: 'no', deploy: { update_config: { failure_action: 'rollback' } } }, 'rollback'],
  [{ restart: 'always' }, undefined],
  [{ deploy: { restart_policy: { condition: 'none' } } }, undefined],
])('when the task of %j exits, the action of its update is %s', (once, action) => {
  expect(read({ once }).Services[0]?.Spec.UpdateConfig?.FailureAction).toBe(action);
});

test("a node's own bridge is refused as an external network", () => {
  const networks = { outside: { external: true, name: 'bridge' } };
  expect(() => read({ web: { networks: { outside: null } } }, { networks })).toThrow('use network_mode: bridge');
});

test("a cluster volume names the stack's own secret in full", () => {
  const disk = { driver: 'csi', 'x-cluster-spec': { secrets: [{ key: 'a', secret: 'login' }] } };
  const { Volumes } = read({ web: {} }, { volumes: { disk }, secrets: { login: { file: '/login' } } });
  expect(Volumes[0]?.ClusterVolumeSpec?.Secrets).toEqual([{ Key: 'a', Secret: 'shop_login' }]);
});

test('the manual names every key', () => {
  const manual = readFileSync(new URL('../../docs/reference/compose.md', import.meta.url), 'utf8');
  const keys = Object.keys({ ...SERVICE_KEYS, ...IGNORED, ...REFUSED }).map((path) => path.split('.').at(-1));
  expect(keys.filter((key) => !new RegExp(`[\`.]${key}[\`:]`).test(manual))).toEqual([]);
});

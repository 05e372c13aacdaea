import { describe, expect, test } from 'vitest';
import { containerNameOf, type Task } from '../../../agent/contracts/task.ts';
import { createOptions } from '../../../agent/docker/create-options.ts';
import { describeNode } from '../../../agent/docker/describe.ts';
import { pullReference } from '../../../agent/docker/images/images.ts';
import { publishedPorts } from '../../../agent/docker/ports.ts';
import { chooseApi } from '../../../agent/engine/engine.ts';
import type { ContainerSpec, Mount } from '../../../core/engine/container-spec.ts';
import type { TaskTemplate } from '../../../core/engine/service-spec.ts';
import { idOf, NODE_ID, specOf } from '../fixtures.ts';

function task(container: ContainerSpec, template: TaskTemplate = {}): Task {
  const spec = specOf({ ContainerSpec: { Image: 'web:1', ...container }, ...template });
  return { id: idOf('a'), nodeId: NODE_ID, genericResources: [], spec };
}

const mounting = (mount: Mount): ContainerSpec => ({ Mounts: [{ Source: '/from', Target: '/to', ...mount }] });

describe('create options', () => {
  test("a task with no slot is named after its node, and empty lists leave the image's command alone", () => {
    const global = task({ Command: [], Args: [] });
    expect(containerNameOf(global)).toBe(`web.${NODE_ID}.${idOf('a')}`);
    expect(createOptions(global, 41, [])).toMatchObject({ Entrypoint: undefined, Cmd: undefined, StopTimeout: 10 });
  });

  test.each([
    [0, 0],
    [0.2e9, 1],
    [70e9, 70],
  ])('a grace of %d ns is %d s', (StopGracePeriod, seconds) => {
    expect(createOptions(task({ StopGracePeriod }), 41, []).StopTimeout).toBe(seconds);
  });

  test.each([
    [undefined, undefined],
    [0, 100],
    [50, 150],
    [-1, -1],
  ])('%s bytes of swap on 100 of memory is a MemorySwap of %s', (SwapBytes, total) => {
    const limited = task({}, { Resources: { Limits: { MemoryBytes: 100 }, SwapBytes } });
    expect(createOptions(limited, 41, []).HostConfig.MemorySwap).toBe(total);
  });

  test('privileges become security options', () => {
    const Privileges = {
      SELinuxContext: { User: 'user_u', Level: 's0:c1' },
      Seccomp: { Mode: 'custom', Profile: btoa('{"defaultAction":"SCMP_ACT_ALLOW"}') },
      AppArmor: { Mode: 'disabled' },
    };
    expect(createOptions(task({ Privileges }), 41, []).HostConfig.SecurityOpt).toEqual([
      'label=user:user_u',
      'label=level:s0:c1',
      'seccomp={"defaultAction":"SCMP_ACT_ALLOW"}',
      'apparmor=unconfined',
    ]);
  });

  test("dependencies add to the spec's own", () => {
    const contribution = { env: ['B=2'], mounts: [{ Target: '/run/x' }], hostConfig: { NetworkMode: 'net' } };
    expect(createOptions(task({ Env: ['A=1'], ...mounting({}) }), 41, [contribution])).toMatchObject({
      Env: ['A=1', 'B=2'],
      HostConfig: { NetworkMode: 'net', Mounts: [{ Type: 'bind', Target: '/to' }, { Target: '/run/x' }] },
    });
  });

  test.each<[string, ContainerSpec]>([
    ['invalid bind mount source', mounting({ Source: 'from' })],
    ['invalid volume mount source', mounting({ Type: 'volume' })],
    ['invalid tmpfs source', mounting({ Type: 'tmpfs' })],
    ['invalid mount type: npipe', mounting({ Type: 'npipe' })],
    ['invalid host entry', { Hosts: ['db:10.0.0.1'] }],
    ['unknown seccomp mode: lax', { Privileges: { Seccomp: { Mode: 'lax' } } }],
    ['needs a Windows node', { Privileges: { CredentialSpec: { File: 'spec.json' } } }],
  ])('a task is rejected with "%s"', (error, container) => {
    expect(() => createOptions(task(container), 52, [])).toThrow(error);
  });

  test.each<[number, ContainerSpec]>([
    [42, mounting({ BindOptions: { CreateMountpoint: true } })],
    [44, mounting({ BindOptions: { ReadOnlyForceRecursive: true } })],
    [44, { Healthcheck: { StartInterval: 1e9 } }],
    [45, mounting({ Type: 'volume', Source: 'data', VolumeOptions: { Subpath: 'sub' } })],
    [46, mounting({ Type: 'tmpfs', Source: '', TmpfsOptions: { Options: [['exec']] } })],
    [48, mounting({ Type: 'image', Source: 'tools' })],
  ])('an engine before API 1.%d may not ignore %j', (api, container) => {
    expect(() => createOptions(task(container), api - 1, [])).toThrow(`(API 1.${api}) or later`);
    expect(createOptions(task(container), api, []).Image).toBe('web:1');
  });
});

test('each open port gets a number of its own, whichever address families the engine lists', () => {
  const port = { Protocol: 'udp', TargetPort: 53, PublishMode: 'host' };
  const bound = { '53/udp': ['53', '53', '40000', '40000', '40001'].map((HostPort) => ({ HostPort })) };
  const ports = [port, port, { ...port, PublishedPort: 53 }, { TargetPort: 80, PublishedPort: 80 }];
  expect(publishedPorts(ports, bound).map(({ PublishedPort }) => PublishedPort)).toEqual([40000, 40001, 53]);
});

test.each([
  ['web', 'web:latest'],
  ['registry.test:5000/web', 'registry.test:5000/web:latest'],
  ['registry.test:5000/web:1', 'registry.test:5000/web:1'],
  ['web@sha256:abc', 'web@sha256:abc'],
])('%s is pulled as %s', (image, reference) => {
  expect(pullReference(image)).toBe(reference);
});

test('the API version is the newest that both sides speak', () => {
  const choose = (ApiVersion: string, MinAPIVersion: string) => chooseApi({ Version: '19', ApiVersion, MinAPIVersion });
  expect([choose('1.41', '1.12'), choose('1.54', '1.44'), choose('1.100', '1.60')]).toEqual([41, 52, 60]);
  expect(() => choose('1.40', '1.12')).toThrow('needs 20.10 or later');
});

test('a description lists built-in and enabled plugins, sorted and once each', () => {
  const plugin = (Name: string, Enabled: boolean, ...Types: string[]) => ({
    Name,
    Enabled,
    Config: { Interface: { Types } },
  });
  const machine = { Name: 'n1', Architecture: 'x86_64', OSType: 'linux', ServerVersion: '28', NCPU: 2, MemTotal: 9 };
  const Plugins = { Volume: ['local', 'nfs:1'], Network: ['overlay', 'bridge'], Authorization: null, Log: null };
  const { Engine, Resources } = describeNode({ ...machine, Plugins, Labels: ['a=1', 'a=2=3', 'bare'] }, [
    plugin('nfs:1', true, 'docker.volumedriver/1.0', 'docker.csinode/1.0', 'other.logdriver/1.0'),
    plugin('off:1', false, 'docker.logdriver/1.0'),
  ]);
  expect(Engine.Plugins.map(({ Type, Name }) => `${Type} ${Name}`)).toEqual([
    'Network bridge',
    'Network overlay',
    'Volume local',
    'Volume nfs:1',
    'csinode nfs:1',
  ]);
  expect([Engine.Labels, Resources]).toEqual([{ a: '2=3' }, { NanoCPUs: 2e9, MemoryBytes: 9 }]);
});

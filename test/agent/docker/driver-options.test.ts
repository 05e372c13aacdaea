import { describe, expect, test } from 'vitest';
import { DEFAULT_CONFIG } from '../../../agent/config/schema.ts';
import { TaskFailure } from '../../../agent/contracts/task.ts';
import { createOptions } from '../../../agent/docker/create-options.ts';
import { gpuRequest } from '../../../agent/docker/gpus.ts';
import { optionLabels } from '../../support/option-labels.ts';
import { NODE_ID, specOf, taskOf } from '../fixtures.ts';

function task(options: object, container = {}, Resources = {}) {
  const ContainerSpec = { Image: 'web:1', Labels: optionLabels(options), ...container };
  return { ...taskOf('a'), nodeId: NODE_ID, spec: specOf({ ContainerSpec, Resources }) };
}

test.each([
  [{ shm_size: '1.5 GiB' }, { ShmSize: 1.5 * 2 ** 30 }],
  [{ shm_size: '65536' }, { ShmSize: 65_536 }],
  [{ shm_size: '64MB' }, { ShmSize: 64 * 2 ** 20 }],
  [{ storage_opt: { size: '10G' } }, { StorageOpt: { size: '10G' } }],
  [{ storage_opt: [{ size: '10G' }] }, { StorageOpt: { size: '10G' } }],
  [{ userns_mode: 'host' }, { UsernsMode: 'host' }],
  [
    { volume_driver: 'ebs', volumes: ['data:/data'] },
    { VolumeDriver: 'ebs', Binds: ['data:/data'] },
  ],
  [
    { security_opt: ['label:level:s0:c1', 'systempaths=unconfined'] },
    { SecurityOpt: ['label=level:s0:c1'], MaskedPaths: [], ReadonlyPaths: [] },
  ],
  [
    {
      mounts: [
        { target: '/data', volume_options: { no_copy: true, driver_config: { name: 'ebs', options: { iops: 9 } } } },
      ],
    },
    {
      Mounts: [
        { Type: 'volume', VolumeOptions: { NoCopy: true, DriverConfig: { Name: 'ebs', Options: { iops: '9' } } } },
      ],
    },
  ],
  [
    { mounts: [{ type: 'tmpfs', target: '/a', tmpfs_options: { mode: 448 } }] },
    { Mounts: [{ TmpfsOptions: { Mode: 0o700 } }] },
  ],
])('%j reaches the engine', (options, hostConfig) => {
  expect(createOptions(task(options), 41, []).HostConfig).toMatchObject(hostConfig);
});

test("a period turns Swarm's CPU limit into a quota, as the engine refuses both at once", () => {
  const limited = task({ cpu_cfs_period: 20_000 }, {}, { Limits: { NanoCPUs: 1.5e9 } });
  expect(createOptions(limited, 41, []).HostConfig).toMatchObject({ NanoCpus: 0, CpuPeriod: 20_000, CpuQuota: 30_000 });
});

test('a MAC address goes where the engine looks for it', () => {
  const MacAddress = '02:42:ac:11:00:09';
  const request = (api: number) => createOptions(task({ mac_address: MacAddress, network_mode: 'lan' }), api, []);
  expect(request(43)).toMatchObject({ MacAddress });
  expect(request(44)).toMatchObject({ NetworkingConfig: { EndpointsConfig: { lan: { MacAddress } } } });
  expect(request(44)).not.toHaveProperty('MacAddress');
});

test('an option that this agent does not know rejects the task', () => {
  expect(() => createOptions(task({ newer: 'true' }), 41, [])).toThrow(TaskFailure);
});

describe('an SELinux label', () => {
  const config = { ...DEFAULT_CONFIG, volumes: { enabled: true, selinuxlabel: 'z' as const } };

  test("is put on the user's binds, and a private one on the folder of its secrets, but none on Docker's socket", () => {
    const Mounts = [
      { Type: 'bind', Source: '/a', Target: '/a', ReadOnly: true, BindOptions: { Propagation: 'rslave' } },
      { Type: 'bind', Source: '/run/docker.sock', Target: '/sock' },
    ];
    const options = {
      mounts: [{ type: 'bind', source: '/b', target: '/b' }],
      volumes: ['/c:/c', '/d:/d:Z', '/run/docker.sock:/too'],
    };
    const secret = { Type: 'bind', Source: '/run/files/key', Target: '/run/secrets/key' };
    const contributions = [
      { mounts: [secret], privateFolder: '/run/files' },
      { bindSources: { '/run/docker.sock': '/held.sock' } },
    ];
    expect(createOptions(task({}), 41, contributions).HostConfig.Binds).toEqual([]);
    expect(createOptions(task(options, { Mounts }), 41, contributions, config).HostConfig).toMatchObject({
      Binds: [
        '/a:/a:ro,rslave,z',
        '/b:/b:rw,z',
        '/c:/c:z',
        '/d:/d:Z',
        '/held.sock:/too',
        '/run/files:/.starling/0:ro,Z',
      ],
      Mounts: [{ Source: '/held.sock' }, secret],
    });
  });

  test('rejects a bind whose path would be read as more than a path', () => {
    const Mounts = [{ Type: 'bind', Source: '/a', Target: '/b:rw', ReadOnly: true }];
    expect(() => createOptions(task({}, { Mounts }), 41, [], config)).toThrow('volumes.selinuxlabel cannot be applied');
  });
});

describe('a task with GPUs', () => {
  const granted = (Kind: string) => ({
    ...task({}),
    genericResources: [
      ...['a', 'b'].map((Value) => ({ NamedResourceSpec: { Kind, Value } })),
      { NamedResourceSpec: { Kind: 'disk', Value: 'c' } },
    ],
  });

  test.each(['gpu', 'NVIDIA-GPU'])('of the kind %s runs under the configured runtime', (kind) => {
    expect(gpuRequest(granted(kind), 'gpus', ['runc', 'gpus'])).toEqual({
      hostConfig: { Runtime: 'gpus' },
      env: ['NVIDIA_VISIBLE_DEVICES=a,b'],
    });
  });

  test('is rejected without the runtime, unless nothing says that it needs one', () => {
    expect(() => gpuRequest(granted('NVIDIA-GPU'), 'nvidia', ['runc'])).toThrow('no runtime "nvidia"');
    expect(() => gpuRequest(granted('gpu'), 'gpus', ['runc'])).toThrow('set nvidia_runtime');
    expect(gpuRequest(granted('gpu'), 'nvidia', ['runc'])).toBeUndefined();
  });
});

import { expect, test } from 'vitest';
import { createOptions } from '../../../agent/docker/create-options.ts';
import { IFNAME_OPTION, SYSCTLS_OPTION } from '../../../core/engine/endpoint-options.ts';
import { idOf, NODE_ID, specOf } from '../fixtures.ts';

const Sysctls = { 'net.core.somaxconn': '512' };
const tuned = { [SYSCTLS_OPTION]: 'net.ipv4.conf.ifname.rp_filter=2' };

function create(api: number, options: Record<string, string>) {
  const attachments = [
    { network: 'z', address: '10.1.5.5', mac: '', resolver: undefined, options },
    { network: 'a', address: '10.2.5.5', mac: '', resolver: undefined },
  ];
  const spec = specOf({ ContainerSpec: { Image: 'web:1', Sysctls } });
  return createOptions({ id: idOf('a'), nodeId: NODE_ID, genericResources: [], spec, attachments }, api, []);
}

test("an interface's sysctls are the container's up to Docker 26, and the endpoint's from 27", () => {
  expect(create(45, tuned).HostConfig.Sysctls).toEqual({ ...Sysctls, 'net.ipv4.conf.eth1.rp_filter': '2' });
  expect(create(45, tuned).NetworkingConfig).not.toHaveProperty('EndpointsConfig.z.DriverOpts');
  expect(create(46, tuned).HostConfig.Sysctls).toEqual(Sysctls);
  expect(create(46, tuned).NetworkingConfig).toHaveProperty('EndpointsConfig.z.DriverOpts', tuned);
});

test('an interface is named from Docker 28, and an older engine rejects the task', () => {
  const named = { [IFNAME_OPTION]: 'db0' };
  expect(() => create(47, named)).toThrow('needs Docker 28');
  expect(create(48, named).NetworkingConfig).toHaveProperty('EndpointsConfig.z.DriverOpts', named);
});

import { expect, test } from 'vitest';
import { HOST_NETWORK_ID } from '../../../core/protocol/networks.ts';
import { STACK_LABEL } from '../../../core/protocol/stacks.ts';
import type { Holdings } from '../../../functions/confinement/holdings.ts';
import { judgeObject } from '../../../functions/confinement/objects.ts';
import { judgeService } from '../../../functions/confinement/services.ts';
import { serviceSpec } from '../../support/sim/docker.ts';

const inStack = (stack) => ({ [STACK_LABEL]: stack });
const web = (fields = {}) => serviceSpec('my_shop_web', { Labels: inStack('my_shop'), ...fields });
const container = (ContainerSpec, Networks?) => ({ TaskTemplate: { ContainerSpec, Networks } });
const mount = (Source, fields = {}) => container({ Mounts: [{ Type: 'volume', Source, Target: '/a', ...fields }] });
const cluster = (source) => mount(source, { Type: 'cluster' });
const option = (name, value) => container({ Labels: { [`starling.docker.${name}`]: value } });
const on = (Target, Aliases?) => container({}, [{ Target, Aliases }]);
const BOUND = { VolumeOptions: { DriverConfig: { Options: { o: 'bind', device: '/' } } } };

const files = [
  { id: 'own', name: 'my_shop_key', stack: 'my_shop' },
  { id: 'other', name: 'blog_key', stack: 'blog' },
  { id: 'loose', name: 'my_shop_loose', stack: undefined },
];
const HOLDINGS: Holdings = {
  scope: { stacks: ['my_shop'], networks: ['p1', HOST_NETWORK_ID] },
  rivals: ['blog', 'my', 'my_shop_eu'],
  secret: files,
  config: files,
  network: [
    { id: HOST_NETWORK_ID, name: 'host', stack: undefined },
    { id: 'i1', name: 'ingress', stack: undefined },
    { id: 'p1', name: 'proxy', stack: undefined },
    { id: 's1', name: 'my_shop_default', stack: 'my_shop' },
    { id: 'x1', name: 'blog_default', stack: 'blog' },
  ],
  volume: [
    { id: 'v1', name: 'my_shop_disk', stack: 'my_shop', group: 'my_shop_disks' },
    { id: 'v2', name: 'my_shop_lent', stack: 'blog', group: 'my_shop_mixed' },
  ],
  services: [
    { spec: serviceSpec('my_db', { Labels: inStack('my'), ...mount('my_shop_orders') }) },
    { spec: serviceSpec('my_shop_backup', mount('my_shop_data')) },
    { spec: web({ Name: 'my_shop_tool' }), previous: { revision: '', spec: web(mount('my_shop_root', BOUND)) } },
  ],
};

const refused = (wanted, current?) => judgeService(HOLDINGS, wanted, current).refusals.map(({ field }) => field);

test.each([
  ['no stack', { Labels: {} }, STACK_LABEL],
  ["another stack's label", { Labels: inStack('blog') }, STACK_LABEL],
  ['the label in another case', { Labels: inStack('My_shop') }, STACK_LABEL],
  ["another stack's prefix", { Name: 'blog_web' }, 'Name'],
  ['no prefix', { Name: 'my_shopping' }, 'Name'],
  ["a longer stack's prefix", { Name: 'my_shop_EU_web' }, 'Name'],
  ["a container's claim", container({ Labels: inStack('blog') }), STACK_LABEL],
  [
    'a secret under a false name',
    container({ Secrets: [{ SecretID: 'other', SecretName: 'my_shop_key' }] }),
    'Secrets',
  ],
  ['a config of no stack', container({ Configs: [{ ConfigID: 'loose', ConfigName: 'my_shop_loose' }] }), 'Configs'],
  ["another's login", option('auth', 'BLOG_key'), 'auth'],
  ['a login that is yet to be made', option('auth', 'blog_later'), 'auth'],
  ["another's volume", mount('blog_data'), 'Source'],
  ['a volume in another case', mount('MY_SHOP_data'), 'Source'],
  ["a shorter stack's volume", mount('my_shop_orders'), 'Source'],
  ['a volume that is a template', mount('{{"blog"}}_data'), 'Source'],
  ['a template that could reach a longer stack', mount('my_shop_e{{"u_data"}}'), 'Source'],
  ['a volume that was made to bind', mount('my_shop_root'), 'Source'],
  ["a volume's claim", mount('my_shop_a', { VolumeOptions: { Labels: inStack('blog') } }), STACK_LABEL],
  ['a volume in an option', option('volumes', '["blog_data:/a"]'), 'Source'],
  ['a mount in an option', option('mounts', '[{"source": "blog_data", "target": "/a"}]'), 'Source'],
  ["another's cluster volume", cluster('my_shop_LENT'), 'Source'],
  ["another's group", cluster('group:blog_disks'), 'Source'],
  ["a group with another's volume", cluster('group:my_shop_mixed'), 'Source'],
  ...['blog_default', 'BLOG_default', 'x1', 'x', 'ingress', 'host', 'later'].map((name) => [name, on(name), 'Target']),
  ['a network in the old place', { Networks: [{ Target: 'blog_default' }] }, 'Networks[0].Target'],
  ...['blog_web', 'db', 'example.com', 'my_shop_backup'].map((name) => [name, on('proxy', [name]), 'Aliases[0]']),
  ['a host name on a shared network', container({ Hostname: 'db' }, [{ Target: 'proxy' }]), 'Hostname'],
])('a service cannot have %s', (_, fields, field) => {
  expect(refused(web(fields))).toEqual([expect.stringContaining(field)]);
});

test.each([
  container({ Secrets: [{ SecretID: 'own' }], Labels: inStack('my_shop') }),
  option('auth', 'my_shop_key'),
  ...['', 'my_shop_data', 'my_shop_data{{.Task.Slot}}', '{{.Service.Name}}-{{.Task.Slot}}'].map((name) => mount(name)),
  cluster('my_shop_disk'),
  cluster('group:my_shop_disks'),
  container({ Hostname: 'db' }, [{ Target: 'my_shop_default', Aliases: ['db'] }]),
  on('proxy', ['my_shop_www']),
])('a service can have what is its own or shared (%#)', (fields) => {
  expect(refused(web(fields))).toEqual([]);
});

test("a stack file's short alias is left out on a shared network alone", () => {
  const networks = ['proxy', 'my_shop_default'].map((Target) => ({ Target, Aliases: ['web'] }));
  expect(judgeService(HOLDINGS, web(container({}, networks)))).toEqual({
    spec: web(container({}, [{ Target: 'proxy' }, networks[1]])),
    refusals: [],
    warnings: [expect.stringContaining('the alias web is left out')],
  });
});

test('a service stays in its stack, even for a token that has both', () => {
  const both = { ...HOLDINGS, scope: { stacks: ['my_shop', 'cart'], networks: [] } };
  for (const [wanted, current] of [inStack('cart'), {}].flatMap((Labels) => [
    [web({ Labels }), web()],
    [web(), web({ Labels })],
  ])) {
    expect(judgeService(both, wanted, current).refusals).toMatchObject([{ field: `Labels.${STACK_LABEL}` }]);
  }
});

test.each([mount('/', { Type: 'bind' }), on(HOST_NETWORK_ID)])("an admin's gift leaves only scaling (%#)", (gift) => {
  expect(refused(web({ ...gift, replicas: 5 }), web(gift))).toEqual([]);
  expect(refused(web({ ...gift, image: 'other:1' }), web(gift))).toHaveLength(1);
  expect(refused(web(), web(gift))).toHaveLength(1);
  const job = web({ ...gift, Mode: { ReplicatedJob: {} } });
  expect(refused(job, job)).toHaveLength(1);
});

test.each([
  ['network', { Driver: 'overlay', IPAM: { Driver: 'default', Config: [] }, Options: { encrypted: '' } }, []],
  ['network', { Ingress: true, IPAM: { Config: [{ Subnet: '192.0.2.0/24' }] } }, ['Ingress', 'IPAM.Config[0]']],
  ['secret', { Data: 'YQ==', Templating: { Name: 'golang' } }, []],
  ['secret', { Name: 'blog_next', Driver: { Name: 'vault' } }, ['Name', 'Driver']],
  ['config', { Labels: {} }, [`Labels.${STACK_LABEL}`]],
  ['volume', { Driver: 'csi', ClusterVolumeSpec: { Group: 'my_shop_disks', Secrets: [{ Secret: 'own' }] } }, []],
  ['volume', { DriverOpts: { path: '/' } }, ['DriverOpts.path']],
  ['volume', { ClusterVolumeSpec: { Group: 'blog_disks' } }, ['ClusterVolumeSpec.Group']],
  ['volume', { ClusterVolumeSpec: { Secrets: [{ Secret: 'oth' }] } }, ['ClusterVolumeSpec.Secrets[0]']],
  ['volume', { ClusterVolumeSpec: { AccessMode: { BlockVolume: {} } } }, ['ClusterVolumeSpec.AccessMode.BlockVolume']],
] as const)('a %s with %j is refused for %j', (kind, fields, expected) => {
  const spec = { Name: 'my_shop_new', Labels: inStack('my_shop'), ...fields };
  expect(judgeObject(HOLDINGS, kind, spec).map(({ field }) => field)).toEqual(expected);
});

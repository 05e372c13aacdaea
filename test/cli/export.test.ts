import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { exportStack } from '../../cli/export/stack-file.ts';
import { node, service, snapshot, tasks, withVolume } from '../support/swarm-snapshots.ts';

function exported(fields: object, rest: object = {}) {
  const nodes = [node('m1'), node('w1', { Labels: { disk: 'fast one' } }), node('w2')];
  const live = snapshot({ nodes, services: [service('shop_db', { ...fields })], ...rest });
  const heirs = new Map([['old-m1', 'id-m1']]);
  const { files, advice } = exportStack({ pins: [], ...live, name: 'shop', pushedImages: ['app:1'], heirs });
  const file = parse(String(files.get('stack.yml')));
  return { files, file, deploy: file.services.db.deploy, advice: advice.join('\n') };
}

test('a service goes back to the host that holds its data', () => {
  const { deploy } = exported({ container: withVolume('rows') }, { tasks: tasks('shop_db', ['w2']) });
  expect(deploy.placement).toEqual({ constraints: ['node.hostname==w2'] });
});

test('an imported service that has had no task goes back to its pin', () => {
  const pins = [{ Service: 'shop_db', Pins: { Homes: [{ Slot: 1, Hostname: 'w9' }] } }];
  const { deploy } = exported({ container: withVolume('rows') }, { pins });
  expect(deploy.placement).toEqual({ constraints: ['node.hostname==w9'] });
});

test('the hosts of several tasks share a label, and each takes one task', () => {
  const { deploy, advice } = exported({ container: withVolume('rows') }, { tasks: tasks('shop_db', ['w2', 'm1']) });
  expect(deploy.placement).toEqual({ constraints: ['node.labels.data.shop_db==true'], max_replicas_per_node: 1 });
  expect(advice.match(/(?<=--label-add data.shop_db=true ).*/g)).toEqual(['m1', 'w2']);
});

test('a volume in a task option becomes a plain mount, and stays read-only', () => {
  const container = { Labels: { 'starling.docker.volumes': '["rows:/data:ro"]' } };
  const { file, deploy } = exported({ container }, { tasks: tasks('shop_db', ['w1']) });
  expect(file.services.db.volumes).toEqual([{ type: 'volume', source: 'rows', target: '/data', read_only: true }]);
  expect(deploy.placement.constraints).toEqual(['node.hostname==w1']);
});

test('node IDs become host names, and the labels that constraints ask for are set again', () => {
  const Constraints = ['node.id != id-w2', 'node.id!=old-m1', 'node.labels.disk==fast one'];
  const { deploy, advice } = exported({ template: { Placement: { Constraints } } });
  expect(deploy.placement.constraints).toEqual([
    'node.hostname!=w2',
    'node.hostname!=m1',
    'node.labels.disk==fast one',
  ]);
  expect(advice).toContain("docker node update --label-add 'disk=fast one' w1");
});

test.each([
  [{ Mode: { ReplicatedJob: { TotalCompletions: 2 } } }, { mode: 'replicated-job', replicas: 0 }],
  [{ Mode: { GlobalJob: {} } }, { mode: 'global-job', placement: { constraints: ['node.labels.run.shop_db==true'] } }],
  [{ template: { RestartPolicy: { Condition: 'none' } } }, { replicas: 0 }],
])('%j does not run again', (fields, held) => {
  const { deploy, advice } = exported(fields, { tasks: tasks('shop_db', ['w1'], 'complete') });
  expect(deploy).toMatchObject(held);
  expect(advice).toContain('so that Swarm does not run it again');
});

test.each([
  [{ Labels: { 'starling.cron': '* * * * *' } }, 'Swarm has no schedules'],
  [{ Labels: { 'starling.autoscale.max': '3' } }, 'Swarm does not autoscale'],
  [{ Labels: { 'starling.socket': 'read-only' } }, 'Swarm has no read-only socket'],
  [{ Labels: { 'starling.ingress': 'local' } }, "Swarm's ingress hides the client's address"],
  [{ container: { Image: 'app:1' } }, 'app:1 was pushed to the nodes'],
  [{ container: { Env: ['A=1', 'HOME='] } }, 'unset HOME there'],
  [{ container: withVolume('rows') }, 'no task shows on which host'],
  [{ container: { Secrets: [{ SecretName: 'key' }] } }, 'docker secret create key ./secret-key'],
])('%j is told', (fields, told) => {
  expect(exported(fields).advice).toContain(told);
  expect(exported({}).advice).not.toContain(told);
});

test('a name leaves neither the folder nor the comment', () => {
  const Name = '../../x\nservices: {}';
  const configs = [{ ID: 'c', Spec: { Name, Data: '/wA=' } }];
  const { files, file } = exported({ container: { Configs: [{ ConfigID: 'c' }] } }, { configs });
  expect(files.get('./config-..%2F..%2Fx%0Aservices%3A%20%7B%7D')).toEqual(Buffer.from([255, 0]));
  expect(Object.values(file.configs)).toEqual([{ name: Name, external: true }]);
});

import { expect, test } from 'vitest';
import { Zone } from '../../../agent/network/dns/zones.ts';
import { serviceOf, viewOf } from '../../support/network-views.ts';

const db = serviceOf('db', ['10.1.1.1', '10.1.1.2', '10.1.1.3', '10.1.1.4'], { virtualIp: '10.1.0.9' });
const [slotted, global, , old] = db.endpoints;
Object.assign(slotted, { slot: 1, names: ['Peer-1', 'db'] });
Object.assign(global, { names: ['twin'] });
Object.assign(db.endpoints[2], { slot: 3, names: ['twin'] });
const zone = new Zone(viewOf('net', 1, { services: [db] }));

test.each([
  ['peer-1', ['10.1.1.1']],
  ['peer-1.net', ['10.1.1.1']],
  ['twin', ['10.1.1.2', '10.1.1.3']],
  ['db', ['10.1.0.9']],
  ['tasks.peer-1', undefined],
])('%s gives %j', (name, addresses) => {
  expect(zone.addressesOf(name)).toEqual(addresses);
});

test("an address gives its task's name, which gives the address", () => {
  const names = [slotted, global, old].map(({ address }) => zone.nameOf(address) ?? '');
  expect(names).toEqual([
    `db.1.${slotted.taskId}.net`,
    `db.${global.nodeId}.${global.taskId}.net`,
    `db.${old.taskId}.net`,
  ]);
  expect(names.flatMap((name) => zone.addressesOf(name))).toEqual(['10.1.1.1', '10.1.1.2', '10.1.1.4']);
});

test("a job's first task, whose slot is 0, is named after its node as its container is", () => {
  const job = serviceOf('job', ['10.1.1.1']);
  const { nodeId, taskId } = Object.assign(job.endpoints[0], { slot: 0, names: [] });
  expect(new Zone(viewOf('net', 1, { services: [job] })).nameOf('10.1.1.1')).toBe(`job.${nodeId}.${taskId}.net`);
});

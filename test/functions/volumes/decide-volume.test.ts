import { expect, test } from 'vitest';
import { decideVolume } from '../../../functions/volumes/decide.ts';
import { aNode, aTask, byId, LOST, NOW, SECOND } from '../../support/records.ts';

const withPlugin = (id, status = {}) =>
  aNode(id, { ...status, CSIInfo: [{ PluginName: 'disks', NodeID: `csi-${id}`, Controller: { Attaches: true } }] });

/**
 * A single-writer volume, perhaps with a publication on node n1 and a task there that uses it. Gives the publication's
 * state, and the call that is made or what is waited for.
 */
function decide({ on, attached = true, task, letGo, n1, nodes = [withPlugin('n1', n1), withPlugin('n2')], ...fields }) {
  const publication = { id: 'stay', state: on, readOnly: false, attachedTo: attached ? 'csi-n1' : undefined };
  const before = {
    driver: 'disks',
    spec: { AccessMode: { Scope: 'single', Sharing: 'none' } },
    created: { volumeId: 'vol' },
    attaches: true,
    users: task ? { task: { nodeId: 'n1', readOnly: false } } : {},
    publications: on ? { n1: publication } : {},
    ...fields,
  };
  const tasks = byId(task ? [aTask(`v1 ${task}`, { letGo })] : []);
  const { volume, wakeAt } = decideVolume({ volume: before, tasks, nodes: byId(nodes), now: NOW, newId: () => 'call' });
  if (!volume) return 'gone';
  const { publications, call, waitsFor } = volume;
  const next = call
    ? `${call.method} by ${call.nodeId}`
    : (waitsFor ?? (wakeAt && `wait ${(wakeAt - NOW) / SECOND} s`));
  return [publications.n1?.state ?? 'nowhere', next].filter(Boolean).join(', ');
}

const NEW = { created: undefined };
const NO_ATTACH = { attaches: false, attached: false };
const callUntil = (seconds) => ({ id: 'earlier', method: 'create', nodeId: 'n2', until: NOW + seconds * SECOND });

test.each([
  ['a new volume is created by a node with the plugin', NEW, 'nowhere, create by n1'],
  [
    'it waits for such a node',
    { ...NEW, nodes: [aNode('n1')] },
    'nowhere, waiting for a live node that runs plugin disks',
  ],
  ['one call is made at a time', { ...NEW, call: callUntil(9) }, 'nowhere, create by n2'],
  ['a call that has timed out is made again', { ...NEW, call: callUntil(0) }, 'nowhere, create by n1'],
  ['a refused call waits', { ...NEW, setback: { retryAt: NOW + 4 * SECOND } }, 'nowhere, wait 4 s'],
  ['and then goes to another node', { ...NEW, setback: { retryAt: NOW, nodeId: 'n1' } }, 'nowhere, create by n2'],
  ['an unused volume is left alone', {}, 'nowhere'],

  [
    "it is attached to a task's node",
    { on: 'pending-publish', attached: false, task: 'running/assigned' },
    'pending-publish, publish by n1',
  ],
  [
    'with no call, if the plugin attaches nothing',
    { ...NO_ATTACH, on: 'pending-publish', task: 'running/assigned' },
    'published',
  ],
  ['it stays while the task runs', { on: 'published', task: 'shutdown/running' }, 'published'],
  ["an enforcer's word does not free it", { on: 'published', task: 'running/rejected' }, 'published'],
  ["the node's word does", { on: 'published', task: 'shutdown/shutdown', letGo: true }, 'pending-node-unpublish'],
  [
    'it is detached once the node has let go',
    { on: 'pending-controller-unpublish' },
    'pending-controller-unpublish, unpublish by n1',
  ],

  [
    'a lost node keeps it while its task is wanted',
    { on: 'published', task: 'running/running', n1: LOST },
    'published',
  ],
  [
    'then another node fences it off',
    { on: 'published', task: 'shutdown/running', n1: LOST },
    'pending-controller-unpublish, unpublish by n2',
  ],
  [
    'with no way to fence, an operator must',
    { ...NO_ATTACH, on: 'published', task: 'shutdown/running', n1: LOST },
    expect.stringMatching(/^published, node n1 is down .* `docker node rm`$/),
  ],
  [
    'which frees it',
    { ...NO_ATTACH, on: 'published', task: 'shutdown/orphaned', nodes: [withPlugin('n2')] },
    'nowhere',
  ],

  ['a removed volume is deleted by the plugin', { deleting: true }, 'nowhere, delete by n1'],
  ['only after it has left its node', { deleting: true, on: 'pending-node-unpublish' }, 'pending-node-unpublish'],
  ['one that was never created just goes', { ...NEW, deleting: true }, 'gone'],
  [
    'one that may have been is created first, to learn its ID',
    { ...NEW, deleting: true, mayExist: true },
    'nowhere, create by n1',
  ],
  ['one that is removed by force goes with no call', { deleting: true, removed: true, on: 'published' }, 'gone'],
])('%s', (_, given, expected) => expect(decide(given)).toEqual(expected));

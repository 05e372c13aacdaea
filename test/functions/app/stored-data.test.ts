import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { readArchive } from '../../../cli/backup/archive.ts';
import { restoreSnapshot } from '../../../cli/backup/transfer.ts';
import { simulate } from '../../support/sim/cluster.ts';
import { FakeDataPlane } from '../../support/sim/data-plane.ts';
import { writeBack } from '../../support/sim/docker.ts';
import { SimNode } from '../../support/sim/node.ts';
import { FakeStorage } from '../../support/sim/storage.ts';

const fixture = (name) => readFileSync(new URL(`../../fixtures/format-1/${name}`, import.meta.url));
const json = (name) => JSON.parse(String(fixture(name)));

async function loadTables(cluster) {
  await cluster.stopServer();
  for (const [table, items] of Object.entries(json('tables.json'))) {
    await cluster.storage[table === 'chatter' ? 'auxiliary' : table].transact((writer) => {
      for (const [key, value] of Object.entries(items)) writer.put(Buffer.from(key, 'latin1'), value);
    });
  }
  await cluster.startServer();
}

async function loadBackup(cluster) {
  const { snapshot, keys } = readArchive(fixture('cluster.backup'), 'fixture passphrase');
  await cluster.replaceServer();
  await restoreSnapshot((path, body) => cluster.docker.ok('POST', path, body), snapshot, keys);
}

test.each([
  ['tables', loadTables],
  ['backup', loadBackup],
])("format 1's %s and agents' folders open whole, and the cluster carries on", async (_, load) => {
  const cluster = await simulate({ nodes: 0, seed: 2 });
  await load(cluster);
  const { readOnlyToken, shown } = json('expected.json');
  for (const path of Object.keys(shown))
    expect(await cluster.clientWith(readOnlyToken).get(path)).toMatchObject(shown[path]);

  // The hosts come back with their folders and no containers.
  const storage = new FakeStorage();
  for (const [at, documents] of json('agents.json').entries()) {
    const node = new SimNode(cluster, `192.0.2.${at + 1}`, { Hostname: `n${at + 1}` });
    for (const [name, content] of Object.entries(documents)) node.disk.documents.set(name, content);
    node.dataPlane = new FakeDataPlane();
    cluster.nodes.push(node);
    const plugin = await node.addCsiPlugin(storage);
    const { NodeID } = shown['/volumes'].Volumes[0].ClusterVolume.PublishStatus[0];
    if (documents.identity.includes(NodeID)) storage.volume('vol-data').attached.add(plugin.nodeId);
    await node.start();
  }
  await cluster.advance(30);

  expect(await cluster.docker.get('/nodes', { 'node.label': ['zone=b'] })).toMatchObject([{ ID: cluster.nodes[1].id }]);
  expect(['web', 'db', 'everywhere', 'job', 'waiting'].map((name) => cluster.running(name).length)).toEqual([
    2, 1, 2, 0, 0,
  ]);
  const [web] = cluster.running('web');
  expect(web.files.map(({ content }) => String(content)).sort()).toEqual(['a config', 'a secret']);
  expect(web.login).toMatchObject({ password: 'a password' });

  // Neither today's replies nor the specs as they were stored restart anything when they are sent back.
  const containers = () => cluster.running().map(({ task }) => task.id);
  const before = containers();
  for (const { ID, Spec } of shown['/services'].filter(({ JobStatus }) => !JobStatus)) {
    await writeBack(cluster.docker, `/services/${ID}`);
    await writeBack(cluster.docker, `/services/${ID}`, '?insertDefaults=true');
    await cluster.docker.update(ID, (spec) => Object.assign(spec, Spec));
  }
  await cluster.advance(30);
  expect(containers()).toEqual(before);
});

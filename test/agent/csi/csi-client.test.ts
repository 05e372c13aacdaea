import { mkdtemp, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Server, ServerCredentials, status } from '@grpc/grpc-js';
import { describe, expect, onTestFinished, test } from 'vitest';
import { GrpcPlugin } from '../../../agent/csi/client/grpc-plugin.ts';
import { PluginRefusal } from '../../../agent/csi/client/plugin.ts';
import { idOf } from '../fixtures.ts';

// Messages are spelled out here by field number, so that a slip in the client's schema cannot be matched by the server's.

type Value = number | string | Message;
type Message = { [field: number]: Value | Value[] };

/** For fields up to 15, numbers up to 127 and contents up to 127 bytes, each of which then takes one byte to say. */
function wire(message: Message): Buffer {
  const field = (number: number, value: Value) => {
    if (typeof value === 'number') return Buffer.of(number << 3, value);
    const content = typeof value === 'string' ? Buffer.from(value) : wire(value);
    return Buffer.concat([Buffer.of((number << 3) | 2, content.length), content]);
  };
  return Buffer.concat(
    Object.entries(message).flatMap(([number, values]) => [values].flat().map((value) => field(+number, value))),
  );
}

const entry = (key: string, value: string) => ({ 1: key, 2: value });
const zone = (name: string) => ({ 1: entry('zone', name) });
const kinds = (...types: number[]) => types.map((type) => ({ 1: { 1: type } }));
const [SECRET, CONTEXT] = [entry('key', 'secret'), entry('c', 'd')];

const NEVER = new AbortController().signal;
const READY = { 'Identity/Probe': {}, 'Identity/GetPluginCapabilities': {} };
const NODE = { 'Node/NodeGetInfo': { 1: 'n1' }, 'Node/NodeGetCapabilities': {} };

/** A server that answers each call with a message or an error code. */
async function serve(answers: Record<string, Message | status>) {
  const dir = await mkdtemp('/tmp/csi');
  const socket = join(dir, 'a b?.sock');
  const server = new Server();
  const requests: Record<string, Buffer[]> = {};
  const same = (bytes: Buffer) => bytes;
  for (const [name, answer] of Object.entries(answers)) {
    const handle = ({ request }: { request: Buffer }, reply: (error: object | null, message?: Buffer) => void) => {
      requests[name] = [...(requests[name] ?? []), request];
      if (typeof answer === 'number') reply({ code: answer, details: 'no' });
      else reply(null, wire(answer));
    };
    server.register(`/csi.v1.${name}`, handle, same, same, 'unary');
  }
  await promisify(server.bindAsync.bind(server))(`unix:${socket}`, ServerCredentials.createInsecure());
  onTestFinished(async () => {
    server.forceShutdown();
    await rm(dir, { recursive: true });
  });
  const root = { onHost: dir, inPlugin: '/m' };
  return { plugin: new GrpcPlugin({ name: 'disks', socket, root }), root, requests, server, socket };
}

const secrets = { key: 'secret' };
const call = { driver: 'disks', secrets, volumeId: 'v', nodeId: 'n', volumeContext: { c: 'd' }, readOnly: true };
const mount = { mode: 'MULTI_NODE_SINGLE_WRITER' as const, mount: { fsType: 'xfs', flags: ['noatime'] } };
const CAPABILITY = { 2: { 1: 'xfs', 2: 'noatime' }, 3: { 1: 4 } };

describe('the CSI client', () => {
  test('reads a profile, skips the capabilities that it does not know, and then only probes', async () => {
    const { plugin, requests } = await serve({
      'Identity/Probe': { 1: { 1: 1 } },
      'Identity/GetPluginCapabilities': { 1: [...kinds(1, 2, 3), { 2: { 1: 1 } }] },
      'Controller/ControllerGetCapabilities': { 1: kinds(1, 8, 9) },
      'Node/NodeGetInfo': { 1: 'n1', 2: 25, 3: zone('a') },
      'Node/NodeGetCapabilities': { 1: kinds(1, 2) },
    });
    await plugin.profile(NEVER);
    expect(await plugin.profile(NEVER)).toMatchObject({
      hasTopology: true,
      controller: { creates: true, attaches: false, attachesReadOnly: true },
      node: { id: 'n1', maxVolumes: 25, topology: { Segments: { zone: 'a' } }, stages: true },
    });
    expect([requests['Identity/Probe']?.length, requests['Node/NodeGetInfo']?.length]).toEqual([2, 1]);
  });

  test("takes a plugin's node half, though it declares the controller that it lacks", async () => {
    const { plugin } = await serve({ ...READY, ...NODE, 'Identity/GetPluginCapabilities': { 1: kinds(1) } });
    expect(await plugin.profile(NEVER)).toMatchObject({
      controller: undefined,
      isNodeHalf: true,
      node: { id: 'n1', stages: false },
    });
  });

  test.each<[string, Record<string, Message | status>]>([
    ['it says that it is not ready', { 'Identity/Probe': { 1: {} } }],
    ['no (INTERNAL)', { 'Node/NodeGetInfo': status.INTERNAL }],
    ['its reply to Node/NodeGetInfo has no valid nodeId', { 'Node/NodeGetInfo': {} }],
    ['it has neither a node service nor a controller service', { 'Node/NodeGetInfo': status.UNIMPLEMENTED }],
  ])('tells of a plugin: %s', async (message, answers) => {
    const { plugin } = await serve({ ...READY, ...NODE, ...answers });
    await expect(plugin.profile(NEVER)).rejects.toThrow(message);
  });

  test('names the socket that it cannot reach', async () => {
    const { plugin, server, socket } = await serve({});
    server.forceShutdown();
    await expect(plugin.profile(NEVER)).rejects.toThrow(`cannot connect to unix://${socket} (ENOENT)`);
  });

  test('makes the controller calls', async () => {
    const { plugin, requests } = await serve({
      'Controller/CreateVolume': { 1: { 1: 100, 2: 'v', 3: CONTEXT, 5: zone('a') } },
      'Controller/ControllerPublishVolume': { 1: entry('device', 'sdb') },
      'Controller/ControllerUnpublishVolume': {},
      'Controller/DeleteVolume': {},
    });
    const places = { requisite: [{ Segments: { zone: 'a' } }], preferred: [{ Segments: { zone: 'b' } }] };
    const create = { ...call, ...places, name: 'db', parameters: { p: 'q' }, requiredBytes: 5, limitBytes: 9 };
    const block = { mode: 'SINGLE_NODE_WRITER' } as const;
    expect(await plugin.create({ ...create, method: 'create', capability: block }, NEVER)).toEqual({
      volumeId: 'v',
      capacityBytes: 100,
      volumeContext: { c: 'd' },
      accessibleTopology: places.requisite,
    });
    expect(await plugin.attach({ ...call, method: 'publish', capability: mount }, NEVER)).toEqual({ device: 'sdb' });
    await plugin.detach({ ...call, method: 'unpublish' }, NEVER);
    await plugin.delete({ ...call, method: 'delete' }, NEVER);

    const zones = { 1: zone('a'), 2: zone('b') };
    expect(Object.values(requests).flat()).toEqual([
      wire({ 1: 'db', 2: { 1: 5, 2: 9 }, 3: { 1: {}, 3: { 1: 1 } }, 4: entry('p', 'q'), 5: SECRET, 7: zones }),
      wire({ 1: 'v', 2: 'n', 3: CAPABILITY, 4: 1, 5: SECRET, 6: CONTEXT }),
      wire({ 1: 'v', 2: 'n', 3: SECRET }),
      wire({ 1: 'v', 2: SECRET }),
    ]);
  });

  test('makes the node calls with the paths that the plugin sees, and lets go of a volume that it does not know', async () => {
    const { plugin, requests, root } = await serve({
      'Node/NodeStageVolume': {},
      'Node/NodePublishVolume': {},
      'Node/NodeUnpublishVolume': status.NOT_FOUND,
      'Node/NodeUnstageVolume': status.NOT_FOUND,
    });
    const id = idOf('a');
    const volume = {
      ...call,
      id,
      root,
      capability: mount,
      publishContext: { e: 'f' },
      publication: 'p',
      desired: 'published' as const,
    };
    await plugin.stage(volume, NEVER);
    expect(await plugin.publish(volume, true, NEVER)).toBe(join(root.onHost, 'published', id));
    await plugin.unpublish(volume, NEVER);
    await plugin.unstage(volume, NEVER);

    const [staged, published] = [`/m/staged/${id}`, `/m/published/${id}`];
    const first = { 1: 'v', 2: entry('e', 'f'), 3: staged };
    expect(Object.values(requests).flat()).toEqual([
      wire({ ...first, 4: CAPABILITY, 5: SECRET, 6: CONTEXT }),
      wire({ ...first, 4: published, 5: CAPABILITY, 6: 1, 7: SECRET, 8: CONTEXT }),
      wire({ 1: 'v', 2: published }),
      wire({ 1: 'v', 2: staged }),
    ]);
  });

  test.each([
    ['NOT_FOUND', true],
    ['INVALID_ARGUMENT', true],
    ['INTERNAL', false],
    ['ABORTED', false],
    ['UNAVAILABLE', false],
  ] as const)('a detach that ends in %s has failed; known to have done nothing: %s', async (code, isRefusal) => {
    const { plugin } = await serve({ 'Controller/ControllerUnpublishVolume': status[code] });
    const error = await plugin.detach({ ...call, method: 'unpublish' }, NEVER).catch((cause) => cause);
    expect([error.message, error instanceof PluginRefusal]).toEqual([`no (${code})`, isRefusal]);
  });
});

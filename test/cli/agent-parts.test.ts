// What the agent's processes load. Each package that one of them takes in stays in the memory of every node.
import { beforeAll, expect, test } from 'vitest';
import { agentParts } from '../../scripts/bundling.mjs';

let outputs: Awaited<ReturnType<typeof agentParts>>['metafile']['outputs'];

beforeAll(async () => {
  outputs = (await agentParts()).metafile.outputs;
});

/** The packages in the executable's first part, and in those that it takes to run this module. */
function packagesFor(module: string): string[] {
  const entries = ['cli/starling-agent.ts', module];
  const parts = new Set(Object.keys(outputs).filter((part) => entries.includes(outputs[part].entryPoint ?? '')));
  expect(parts.size).toBe(new Set(entries).size);
  for (const part of parts) {
    for (const { path, kind, external } of outputs[part].imports)
      if (!external && kind !== 'dynamic-import') parts.add(path);
  }
  const files = [...parts].flatMap((part) => Object.keys(outputs[part].inputs));
  return [...new Set(files.flatMap((file) => /.*node_modules\/((@[^/]+\/)?[^/]+)/.exec(file)?.[1] ?? []))].sort();
}

test.each([
  ["the socket's holder", 'cli/starling-agent.ts', ['commander']],
  [
    'the resolver',
    'agent/network/dns/resolver-process.ts',
    ['@leichtgewicht/ip-codec', 'commander', 'dns-packet', 'ipaddr.js'],
  ],
  ['the IPv6 proxy', 'agent/network/ipv6/proxy-process.ts', ['commander', 'lru-cache', 'p-limit', 'yocto-queue']],
])('%s loads only what it needs', (_, module, packages) => {
  expect(packagesFor(module)).toEqual(packages);
});

test('the agent loads no gRPC, YAML, SSH or client of the AWS SDK', () => {
  const packages = packagesFor('agent/run.ts');
  expect(packages).toContain('dockerode');
  expect(packages.filter((name) => /grpc|protobuf|yaml|ssh|@aws-sdk|tar-stream|readable-stream/.test(name))).toEqual(
    [],
  );
});

// What the commands' bundles and the agent's executable share.
import { readdir, readFile } from 'node:fs/promises';
import { basename, join, resolve } from 'node:path';
import { build, transform } from 'esbuild';
import { ROOT } from './setup.mjs';

const REFUSAL = "module.exports = () => { throw new Error('this part of dockerode is not in the bundle'); };";

/** Parts of packages that nothing here uses but that load with the rest, and what stands in for each. */
const LEFT_OUT = [
  // These load gRPC, protobuf and SSH, for building images and for ssh:// engines.
  [/dockerode[\\/]lib[\\/](session|buildkit)\.js$/, REFUSAL],
  [/docker-modem[\\/]lib[\\/]ssh\.js$/, REFUSAL],
  // These pack a build's context, and attach to a container's input.
  [/node_modules[\\/](tar-fs|@balena[\\/]dockerignore)[\\/]/, REFUSAL],
  [/docker-modem[\\/]lib[\\/]http_duplex\.js$/, REFUSAL],
  // This loads a native add-on, to sign in to a proxy with Kerberos.
  [/proxy-agent-negotiate[\\/]dist[\\/]index\.js$/, 'export const createNegotiateAuth = undefined;'],
  [/zod[\\/]v4[\\/]locales[\\/]index\.js$/, "export { default as en } from './en.js';"],
];

const leaveOut = {
  name: 'leave-out',
  setup({ onLoad }) {
    for (const [filter, contents] of LEFT_OUT) onLoad({ filter }, () => ({ contents }));
  },
};

export const BUNDLE_OPTIONS = {
  absWorkingDir: ROOT,
  bundle: true,
  platform: 'node',
  target: 'node20.19',
  // A native add-on, which only the server loads.
  external: ['lmdb'],
  plugins: [leaveOut],
  // Unlike their CommonJS builds, the AWS packages' modules let unused code be dropped.
  mainFields: ['module', 'main'],
  // A process keeps its source in memory. Names stay, for stack traces.
  minifySyntax: true,
  minifyWhitespace: true,
  lineLimit: 200,
  // They are in the notices. One character beyond Latin-1 would double the memory that the source takes.
  legalComments: 'none',
  metafile: true,
  logLevel: 'warning',
};

/** The executable's code by file name, split at each `import()` so that a process holds only the parts that it runs. */
export async function agentParts() {
  const { outputFiles, metafile } = await build({
    ...BUNDLE_OPTIONS,
    entryPoints: ['cli/starling-agent.ts'],
    outdir: 'dist/host',
    format: 'esm',
    splitting: true,
    write: false,
  });
  // Node's single executables take CommonJS alone, and esbuild splits only modules.
  const { platform, target, minifyWhitespace, lineLimit, logLevel } = BUNDLE_OPTIONS;
  const options = { platform, target, minifyWhitespace, lineLimit, logLevel, banner: "'use strict';" };
  const converted = outputFiles.map(async ({ path, text }) => {
    const { code } = await transform(text, { ...options, format: 'cjs', supported: { 'dynamic-import': false } });
    return [basename(path), code];
  });
  return { parts: Object.fromEntries(await Promise.all(converted)), metafile };
}

export const RULE = `\n${'-'.repeat(80)}\n`;

/** The licence and notices of each package that has code in a bundle, as their licences ask. */
export async function noticesOf({ outputs }) {
  const inputs = Object.values(outputs).flatMap((output) => Object.keys(output.inputs));
  const folders = new Set(inputs.flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []));
  const notices = await Promise.all([...folders].map((folder) => noticeOf(resolve(ROOT, folder))));
  return ['This program contains the following software.\n', ...[...new Set(notices)].sort()].join(RULE);
}

async function noticeOf(folder) {
  const { name, version, license, licenses, author } = JSON.parse(await readFile(join(folder, 'package.json'), 'utf8'));
  const files = (await readdir(folder)).filter((file) => /^(licen[cs]e|copying|notice)\b/i.test(file)).sort();
  const texts = await Promise.all(files.map((file) => readFile(join(folder, file), 'utf8')));
  const terms = license ?? licenses?.map(({ type }) => type).join(' or ');
  if (!terms && texts.length === 0) throw new Error(`${name} states no licence, so it cannot be bundled.`);
  const credit = texts.length === 0 && author ? [`By ${author.name ?? author}.`] : [];
  return `${[`${name} ${version}${terms ? ` (${terms})` : ''}`, ...credit, ...texts].join('\n\n').trimEnd()}\n`;
}

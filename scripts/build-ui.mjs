// Bundles the dashboard.
import { readFile } from 'node:fs/promises';
import { basename, relative } from 'node:path';
import { gzipSync } from 'node:zlib';
import { build, transform } from 'esbuild';
import { noticesOf } from './bundling.mjs';
import { ROOT } from './setup.mjs';

const ENTRY = 'ui/main.tsx';
const BROWSERS = ['chrome123', 'firefox128', 'safari17.5'];

/** esbuild would put every sheet in the first one. This keeps a sheet in the chunk of the module that imports it. */
const sheetsInChunks = {
  name: 'sheets-in-chunks',
  setup({ onResolve, onLoad, resolve }) {
    onResolve({ filter: /\.css$/ }, async ({ path, importer, kind, resolveDir }) => {
      if (kind !== 'import-statement' || !importer || relative(ROOT, importer) === ENTRY) return undefined;
      const found = await resolve(path, { kind, resolveDir });
      return { errors: found.errors, path: found.path, pluginData: 'adopted' };
    });
    onLoad({ filter: /\.css$/ }, async ({ path, pluginData }) => {
      if (pluginData !== 'adopted') return undefined;
      const { code } = await transform(await readFile(path, 'utf8'), { loader: 'css', minify: true, target: BROWSERS });
      const contents = `const sheet = new CSSStyleSheet();
        sheet.replaceSync(${JSON.stringify(code)});
        document.adoptedStyleSheets.push(sheet);`;
      return { contents, loader: 'js' };
    });
  },
};

/**
 * Each file's content, by its path under /ui/. The page comes last, so that it is written after all that it names.
 * A test may `inject` modules of its own.
 */
export async function dashboardFiles(inject = []) {
  const { outputFiles, metafile } = await build({
    absWorkingDir: ROOT,
    entryPoints: [ENTRY, 'ui/icon.svg'],
    outdir: 'dist/ui/assets',
    entryNames: '[name]-[hash]',
    chunkNames: '[name]-[hash]',
    loader: { '.svg': 'copy' },
    inject,
    bundle: true,
    splitting: true,
    format: 'esm',
    target: BROWSERS,
    minify: true,
    legalComments: 'none',
    plugins: [sheetsInChunks],
    metafile: true,
    write: false,
    logLevel: 'warning',
  });
  const assets = outputFiles.flatMap(({ path, contents }) => [
    [`assets/${basename(path)}`, contents],
    [`assets/${basename(path)}.gz`, gzipSync(contents, { level: 9 })],
  ]);
  return new Map([...assets, ['notices.txt', await noticesOf(metafile)], ['index.html', pageOf(metafile.outputs)]]);
}

function pageOf(outputs) {
  const href = (path) => `/ui/assets/${basename(path)}`;
  const script = Object.keys(outputs).find((path) => outputs[path].entryPoint === ENTRY);
  const icon = Object.keys(outputs).find((path) => path.endsWith('.svg'));
  const shared = outputs[script].imports.filter(({ kind }) => kind === 'import-statement');
  return `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>Starling</title>
<link rel="icon" href="${href(icon)}">
<link rel="license" href="/ui/notices.txt">
<link rel="stylesheet" href="${href(outputs[script].cssBundle)}">
${shared.map(({ path }) => `<link rel="modulepreload" href="${href(path)}">\n`).join('')}<script type="module" src="${href(script)}"></script>
</head>
<body><noscript>The dashboard needs JavaScript.</noscript></body>
</html>
`;
}

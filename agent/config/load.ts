import { readFile } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { parseDocument } from 'yaml';
import { firstFault, nearest, shown } from '../../core/driver/values.ts';
import { isContainer } from '../../core/util/collections.ts';
import { messageOf } from '../../core/util/log.ts';
import { decodeText } from '../../core/util/text.ts';
import { DEFAULT_CONFIG, FLAT_KEYS, NodeConfig } from './schema.ts';

const BLOCKS = ['tls', 'auth', 'gc', 'volumes'];
const OPEN_BY_DEFAULT = ['allow_caps', 'allow_devices', 'volumes.enabled'];
const NESTED_KEYS = [...FLAT_KEYS.values()].filter((key) => key.includes('.'));
const KEYS = [...Object.keys(NodeConfig.shape), ...NESTED_KEYS, ...FLAT_KEYS.keys()];

/** By its nested name, each setting's value and the key that the file has for it. */
type Settings = Map<string, { key: string; value: unknown }>;

/** The node's configuration, or the defaults if there is no file. An error gives the file, the key and what was expected. */
export async function loadConfig(file: string | undefined): Promise<NodeConfig> {
  if (!file) return DEFAULT_CONFIG;
  const bytes = await readFile(file).catch((error) => {
    throw new Error(`${file}: cannot read the configuration (${messageOf(error)}). Check --config.`);
  });
  try {
    return withPathsFrom(dirname(file), validate(settingsIn(parse(decodeText(bytes)))));
  } catch (error) {
    throw new Error(`${file}: ${messageOf(error)}`);
  }
}

/** JSON is YAML too. An editor's `//` lines and the no-break spaces of a web page are read as they were meant. */
function parse(text: string): unknown {
  const plain = text.replace(/^[ \t]*\/\/.*$/gm, '').replaceAll('\u00a0', ' ');
  const document = parseDocument(plain, { merge: true });
  const [fault] = [...document.errors, ...document.warnings];
  if (fault) throw new Error(`expected YAML or JSON: ${fault.message.replace(/:\n.*/s, '')}`);
  return document.toJS() ?? {};
}

function isMap(value: unknown): value is Record<string, unknown> {
  return isContainer(value) && !Array.isArray(value);
}

function settingsIn(document: unknown): Settings {
  if (!isMap(document)) throw new Error(`expected settings such as "allow_privileged: true", not ${shown(document)}`);
  const entries = Object.entries(document).flatMap(([key, value]): [string, unknown][] =>
    BLOCKS.includes(key) && isMap(value)
      ? Object.entries(value).map(([inner, each]) => [`${key}.${inner}`, each])
      : [[key, value]],
  );
  const settings: Settings = new Map();
  for (const [key, value] of entries) {
    if (!KEYS.includes(key)) throw new Error(`${key}: unknown key; did you mean "${nearest(key, KEYS)}"?`);
    // What a legacy code page leaves of an accent. In a comment it does no harm.
    if (JSON.stringify(value).includes('\ufffd')) throw new Error(`${key}: expected text in UTF-8 or UTF-16`);
    const name = FLAT_KEYS.get(key) ?? key;
    const earlier = settings.get(name);
    if (earlier) throw new Error(`${key}: already set as ${earlier.key}; keep one`);
    // A key left blank is not set, unless its default would allow what may have been meant to be refused.
    const isBlank = (value === null || value === '') && !OPEN_BY_DEFAULT.includes(name);
    if (!isBlank) settings.set(name, { key, value });
  }
  return settings;
}

function validate(settings: Settings): NodeConfig {
  const nested: Record<string, unknown> = {};
  for (const [name, { value }] of settings) {
    const [outer = name, inner] = name.split('.');
    const block = nested[outer] ?? {};
    if (inner === undefined) nested[outer] = value;
    else if (isMap(block)) nested[outer] = { ...block, [inner]: value };
  }
  const { data, error } = NodeConfig.safeParse(nested);
  if (data) return data;
  const { key, message } = firstFault(error);
  throw new Error(`${key.replace(/^[^[]+/, (name) => settings.get(name)?.key ?? name)}: ${message}`);
}

function withPathsFrom(folder: string, config: NodeConfig): NodeConfig {
  const at = (path: string | undefined): string | undefined => path && resolve(folder, path);
  const { tls, auth, load_dir } = config;
  return {
    ...config,
    tls: { cert: at(tls.cert), key: at(tls.key), ca: at(tls.ca) },
    auth: { ...auth, config: at(auth.config) },
    load_dir: at(load_dir),
  };
}

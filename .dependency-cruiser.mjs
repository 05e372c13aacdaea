// Imports run one way. Type imports count too. The parser cannot read JSX, so biome.json has the rules for `ui`.

/** Each may import those before it. Folders in one list may not import each other. */
const TOP = ['core', 'platform', ['agent', 'functions', 'ui'], 'infra', 'cli'];

const FUNCTIONS = [
  'store',
  'queues',
  'runtime',
  'http',
  'cluster',
  'nodes',
  ['access', 'outbound'],
  ['dashboard', 'requests', 'registries', 'secrets'],
  ['audit', 'tasks'],
  'volumes',
  'networks',
  ['scheduler', 'paths'],
  'services',
  'confinement',
  'releases',
  ['autoscale', 'enforcer', 'logs', 'exec', 'containers', 'diagnosis', 'events', 'metrics', 'system'],
  ['plans', 'alerts', 'tokens', 'imports'],
  ['schedules', 'upkeep'],
  'summaries',
  ['backup', 'keys'],
  'app',
  'handlers',
];

const rule = (name, comment, from, to) => ({ name, comment, severity: 'error', from, to });
const inside = (parent, folders) => `^${parent}(${folders.flat().join('|')})/`;

function layered(parent, layers) {
  return layers.flatMap((layer, at) =>
    [layer]
      .flat()
      .map((folder) =>
        rule(
          'imports-run-one-way',
          `${parent}${folder} may import only the folders below it. Declare an interface for what it needs of another.`,
          { path: inside(parent, [folder]) },
          { path: inside(parent, layers.slice(at)), pathNot: inside(parent, [folder]) },
        ),
      ),
  );
}

export default {
  forbidden: [
    { ...rule('no-folder-cycle', 'Two folders import each other.', {}, { circular: true }), scope: 'folder' },
    ...layered('', TOP),
    ...layered('functions/', FUNCTIONS),
    rule(
      'feature-has-a-layer',
      'Give a new folder of functions its place in .dependency-cruiser.mjs.',
      { path: '^functions/', pathNot: inside('functions/', FUNCTIONS) },
      {},
    ),
    rule(
      'functions-need-no-platform',
      'Functions reach the world through their ports.',
      { path: '^functions/' },
      { path: '^platform/' },
    ),
    rule(
      'infra-needs-no-agent',
      'What infra shares with the agent belongs in platform.',
      { path: '^infra/' },
      { path: '^agent/' },
    ),
    rule(
      'core-does-no-io',
      'Move it to platform.',
      { path: '^core/' },
      { path: '^(node:)?(fs|net|https?|child_process)(/|$)' },
    ),
  ],
  options: { parser: 'swc', exclude: 'node_modules' },
};

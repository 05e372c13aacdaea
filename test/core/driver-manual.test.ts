import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { FLAT_KEYS, NodeConfig } from '../../agent/config/schema.ts';
import { DriverOptions, manual, SWARM_OPTIONS } from '../../core/driver/options.ts';
import { readOptions } from '../../core/driver/read-options.ts';

const PAGE = fileURLToPath(new URL('../../docs/reference/task-options.md', import.meta.url));
const page = readFileSync(PAGE, 'utf8');
const keysPage = readFileSync(join(PAGE, '../node-configuration.md'), 'utf8');

/** What a task's configuration may hold in Nomad's Docker driver. */
const NOMAD_OPTIONS = `image advertise_ipv6_address args auth auth_soft_fail cap_add cap_drop command cpu_hard_limit
  cpu_cfs_period devices dns_search_domains dns_options dns_servers entrypoint extra_hosts force_pull hostname
  interactive ipc_mode ipv4_address ipv6_address labels load logging mac_address mounts network_aliases network_mode
  pids_limit pid_mode port_map privileged readonly_rootfs security_opt shm_size storage_opt sysctl tty ulimit uts_mode
  userns_mode volumes volume_driver work_dir`.split(/\s+/);

const labels = Object.entries(DriverOptions.shape).map(([name, schema]) => ({ name, ...manual.get(schema) }));
const code = (text: string) => text && `\`${text}\``;

/** Fills the table that has this head, laid out as the formatter would. */
function withTable(text: string, head: string[], rows: string[][]) {
  const widths = head.map((_, at) => Math.max(...[head, ...rows].map((row) => row[at].length)));
  const lines = [head, widths.map((width) => '-'.repeat(width)), ...rows].map(
    (row) => `| ${row.map((cell, at) => cell.padEnd(widths[at])).join(' | ')} |\n`,
  );
  const table = new RegExp(`^\\| ${head.join(' +\\| ')} +\\|\\n(\\|.*\\n)+`, 'm');
  expect(text).toMatch(table);
  return text.replace(table, () => lines.join(''));
}

test('the tables of options are current', async () => {
  const labelRows = labels.map(({ name, example, effect }) => [code(name), code(example), effect]);
  const swarmRows = [...SWARM_OPTIONS].map(([name, spellings]) => [name, ...spellings].map(code));
  const withLabels = withTable(page, ['Option', 'Example', 'Effect'], labelRows);
  await expect(
    withTable(withLabels, ['Option', '`docker service create`', 'Stack file'], swarmRows),
  ).toMatchFileSnapshot(PAGE);
});

test("each of Nomad's options is a label or a field of Swarm's, and not both", () => {
  expect([...labels.map(({ name }) => name), ...SWARM_OPTIONS.keys()].sort()).toEqual(NOMAD_OPTIONS.toSorted());
});

test.each(labels)('the example of $name is valid', ({ name, example }) => {
  expect(Object.keys(readOptions({ Labels: { [`starling.docker.${name}`]: example } }))).toEqual([name]);
});

test('every key of the configuration has its row', () => {
  for (const key of Object.keys(NodeConfig.shape)) expect(keysPage).toMatch(new RegExp(`^\\| \`${key}[.\`]`, 'm'));
  for (const [flat, key] of FLAT_KEYS) expect(keysPage).toMatch(new RegExp(`^\\| \`${key}\` +\\| \`${flat}\``, 'm'));
});

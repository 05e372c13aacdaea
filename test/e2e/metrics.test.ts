import { copyFile, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { describeInLab, eventually, IMAGE, ROOT } from '../support/lab/index.ts';
import { BACKENDS, LiveCluster } from '../support/live-cluster.ts';

const EXAMPLE = join(ROOT, 'examples/prometheus');

/** The real Prometheus with the example's files, changed only in its target and its pace. */
async function startPrometheus({ lab, server, starling, controlPlane }: LiveCluster) {
  const { hub } = lab;
  const config = parse(await readFile(join(EXAMPLE, 'prometheus.yml'), 'utf8'));
  config.global = { scrape_interval: '2s', evaluation_interval: '1s' };
  config.scrape_configs[0].static_configs[0].targets = [new URL(server).host];
  await writeFile(join(hub.dir, 'prometheus.yml'), stringify(config));
  await copyFile(join(EXAMPLE, 'alerts.yml'), join(hub.dir, 'alerts.yml'));
  await copyFile(controlPlane.trust.NODE_EXTRA_CA_CERTS ?? join(hub.dir, 'server/ca.pem'), join(hub.dir, 'ca.pem'));
  await writeFile(join(hub.dir, 'token'), await starling.run('token', 'create', 'prometheus', '--read-only'));
  hub.spawn(
    ['prometheus', '--config.file=prometheus.yml', '--storage.tsdb.path=data', '--web.listen-address=127.0.0.1:9090'],
    { cwd: hub.dir },
  );
  const get = async (...args: string[]) => JSON.parse(await hub.run(['curl', '-fsSG', '--noproxy', '*', ...args])).data;
  return async (query: string) => {
    const { result } = await get('http://127.0.0.1:9090/api/v1/query', '--data-urlencode', `query=${query}`);
    return result.map(({ value }) => Number(value[1]));
  };
}

describeInLab('Prometheus', () => {
  test.each(BACKENDS)(
    'scrapes real usage with a read-only token on %s, and an example alert fires',
    async (backend) => {
      const cluster = await LiveCluster.start(backend, { size: 1, heartbeatMs: 3000 });
      onTestFinished(() => cluster.close());
      const create = (name, flags, script) =>
        cluster.docker.run(
          'service',
          'create',
          '-d',
          '--no-resolve-image',
          '--init',
          `--name=${name}`,
          ...flags,
          IMAGE,
          'sh',
          '-c',
          script,
        );
      await create('busy', ['--limit-cpu=0.05'], 'while :; do :; done');
      await create('large', [], 'head -c 30m /dev/zero >/dev/shm/held; sleep 1d');
      await create('crashing', ['--restart-delay=2s'], 'exit 1');
      const query = await startPrometheus(cluster);

      const inRanges = (ranges) => async () => {
        for (const [expression, low, high] of ranges) {
          const [value] = await query(expression);
          expect(value, expression).toBeGreaterThanOrEqual(low);
          expect(value, expression).toBeLessThanOrEqual(high);
        }
      };
      await eventually(
        'it has the figures',
        inRanges([
          ['starling_service_running_tasks{service="busy"}', 1, 1],
          ['starling_task_cpu_usage_cores{service="busy",node="n1"}', 0.005, 0.06],
          ['starling_task_cpu_usage_cores{service="large"}', 0, 0.004],
          ['starling_task_memory_usage_bytes{service="large"} / 2^20', 30, 40],
          ['starling_node_cpu_usage_cores / starling_node_cpu_capacity_cores', 0.0001, 1.1],
          ['starling_node_memory_usage_bytes / starling_node_memory_capacity_bytes', 0.0001, 1],
          ['starling_node_disk_free_bytes', 1e6, Infinity],
          ['count(starling_controller_lag_seconds)', 2, 2],
          ['ALERTS{alertname="StarlingServiceCrashing",alertstate="firing",service="crashing"}', 1, 1],
        ]),
      );
      expect(await query('ALERTS{service=~"busy|large",alertstate="firing"}')).toEqual([]);

      // A rule that misspells a metric loads, and never fires.
      const rules = await readFile(join(EXAMPLE, 'alerts.yml'), 'utf8');
      for (const name of new Set(rules.match(/starling_\w+/g))) expect(await query(name), name).not.toEqual([]);
    },
  );
}, ['prometheus', 'curl', 'java']);

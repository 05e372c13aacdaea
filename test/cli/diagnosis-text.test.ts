import { expect, test } from 'vitest';
import { diagnosisText, statusText } from '../../cli/diagnosis/text.ts';
import { clusterStatus } from '../../functions/diagnosis/cluster.ts';
import { emptyLedger } from '../../functions/nodes/ledger.ts';
import { aNode, byId, NOW } from '../support/records.ts';

test('the status of 1,000 nodes and 300 services, all in trouble, fits 80 by 24 and shows some of each', () => {
  const nodes = Array.from({ length: 1000 }, (_, at) =>
    aNode(`a${at}`, { state: 'down', Agent: { Version: `1.${at}.0`, Features: [] } }),
  );
  const around = {
    now: NOW,
    nodes: byId(nodes),
    hosts: nodes.map((node) => ({ node, ledger: emptyLedger(node), volumes: [] })),
  };
  const services = Array.from({ length: 300 }, (_, at) => ({
    ...around,
    service: { id: `${at}`, spec: { Name: `web${at}` } },
    revision: { template: {} },
    counts: { running: 0, active: 0, completed: 0 },
    recentFailures: 0,
    tasks: [],
  }));
  const status = clusterStatus(around, services as never, () => undefined);
  const lines = statusText(status, 80).split('\n');
  expect(lines.length).toBeLessThan(24);
  expect(Math.max(...lines.map((line) => line.length))).toBe(80);
  expect(lines.join('\n')).toMatch(/1000 down.*node a0 .*service web0 .*and 1287 more.*No node can take tasks/s);

  const schedule = { Name: 'report', Cron: '@daily', Timezone: 'UTC', NextAt: new Date(NOW).toISOString() };
  const scheduled = statusText({ ...status, Schedules: Array(40).fill(schedule) }, 80);
  expect(scheduled.split('\n').length).toBeLessThan(24);
  expect(scheduled).toMatch(/job report .*and 37 more.*node a0 .*service web0 /s);
});

test("a container's output cannot drive the terminal", () => {
  const problem = {
    Kind: 'unhealthy',
    Severity: 'error',
    Cause: '',
    Fix: '',
    HealthOutput: 'a\u001b[2Jb',
    Log: ['c\rd\u0007'],
  };
  const text = diagnosisText({ Type: 'task', ID: '', Name: '', State: '', Problems: [] }, [problem as never]);
  expect(text).toMatch(/\| ab\n.*\| c d/s);
  expect(text.replaceAll('\n', '')).not.toMatch(/\p{Cc}/u);
});

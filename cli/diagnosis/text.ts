import {
  type ClusterStatus,
  type Diagnosis,
  hasError,
  type Problem,
  type ScheduleStatus,
} from '../../core/protocol/diagnosis.ts';
import { refusalInWords } from '../../core/protocol/refusals.ts';
import { counted, formatBytes, formatCpus } from '../../core/util/units.ts';
import { printable } from '../terminal/printable.ts';
import { table } from '../terminal/table.ts';
import { scheduleCells } from './schedule-text.ts';

/** With the lines around them, these fill a terminal of 24. */
const NODE_ROWS = 4;
const ROWS = 13;
/** Schedules get the rows that problems leave, and at least these. */
const SCHEDULE_ROWS = 3;
/** The gap after the schedules, and the line that counts the rest. */
const AROUND_SCHEDULES = 2;
const AGENT_VERSIONS = 3;
const LONGEST_NAME = 32;

/** The last lines of the log of the task that had the problem, or why there are none. */
export type ProblemWithLog = Problem & { Log?: string[]; LogError?: string };

const cut = (text: string, width: number): string => (text.length > width ? `${text.slice(0, width - 1)}…` : text);

export function statusText(status: ClusterStatus, width: number): string {
  const { Nodes, Capacity, Agents, Services, Diagnoses, Schedules = [] } = status;
  const states = (['Ready', 'Down', 'Unknown', 'Drained', 'Paused'] as const)
    .filter((state) => Nodes[state] > 0)
    .map((state) => `${Nodes[state]} ${state.toLowerCase()}`);
  const versions = Agents.slice(0, AGENT_VERSIONS).map(
    (each) => `${each.Version ?? 'first release'} on ${counted(each.Nodes, 'node')}`,
  );
  if (Agents.length > AGENT_VERSIONS) versions.push(`${Agents.length - AGENT_VERSIONS} more`);
  const { NanoCPUs: cpu, MemoryBytes: memory } = Capacity;
  const summary = table([
    ['Nodes', states.join(', ') || 'none'],
    [
      'Reserved',
      `${formatCpus(cpu.Reserved)} of ${formatCpus(cpu.Total)}, ${formatBytes(memory.Reserved)} of ${formatBytes(memory.Total)}`,
    ],
    [
      'Versions',
      [`control plane ${status.Version}`, ...(versions.length > 0 ? [`agent ${versions.join(', ')}`] : [])].join('; '),
    ],
    ['Services', `${Services.Total}, with ${counted(Services.RunningTasks, 'task')} running`],
  ]);

  const nodes = Diagnoses.filter(({ Type }) => Type === 'node').slice(0, NODE_ROWS);
  const room = Schedules.length > 0 ? ROWS - AROUND_SCHEDULES : ROWS;
  const troubled = [...nodes, ...Diagnoses.filter(({ Type }) => Type !== 'node')];
  const shown = troubled.slice(0, room - Math.min(Schedules.length, SCHEDULE_ROWS));
  const rows = shown.map(({ Type, Name, State, Problems }) =>
    [
      hasError(Problems) ? 'error' : 'notice',
      `${Type} ${cut(Name, LONGEST_NAME)}`,
      State,
      Problems[0]?.Cause ?? '',
    ].map(printable),
  );
  const hidden = Diagnoses.length - shown.length;
  const details = [
    ...(rows.length > 0 ? [table(rows)] : []),
    ...(hidden > 0 ? [`and ${hidden} more, which --json lists`] : []),
    ...status.Problems.map(({ Cause, Fix }) => `${Cause} ${Fix}`),
  ];
  const advice = rows.length > 0 ? '`starling why NAME` says more.' : '';
  const verdict = `${status.Healthy ? 'Nothing is wrong. ' : ''}${advice}`.trim();
  const text = [summary, schedulesText(Schedules, room - shown.length), details.join('\n'), verdict]
    .filter(Boolean)
    .join('\n\n');
  return text
    .split('\n')
    .map((line) => cut(printable(line), width))
    .join('\n');
}

function schedulesText(schedules: ScheduleStatus[], room: number): string {
  const rows = schedules
    .slice(0, room)
    .map((each) => [`job ${cut(each.Name, LONGEST_NAME)}`, ...scheduleCells(each)].map(printable));
  const hidden = schedules.length - rows.length;
  return rows.length > 0 ? table(rows) + (hidden > 0 ? `\nand ${hidden} more, which --json lists` : '') : '';
}

export function diagnosisText(
  { Type, Name, Schedule, State, Autoscaling }: Diagnosis,
  problems: ProblemWithLog[],
): string {
  const schedule = Schedule ? ` (${scheduleCells(Schedule).join(', ')})` : '';
  const heading = `${Type} ${Name}: ${State}${schedule}${hasError(problems) ? '' : '. Nothing is wrong.'}`;
  return [problemsText(heading, problems), ...(Autoscaling ? [printable(Autoscaling)] : [])].join('\n\n');
}

export function problemsText(heading: string, problems: ProblemWithLog[]): string {
  return [heading, ...problems.flatMap((problem) => ['', ...linesOf(problem)])].map(printable).join('\n');
}

function linesOf({ Severity, Cause, Fix, Refusals = [], HealthOutput, Task, Log, LogError }: ProblemWithLog): string[] {
  const quoted = (title: string, lines: string[] = []): string[] =>
    lines.length > 0 ? [title, ...lines.map((line) => `  | ${line}`)] : [];
  const details = [
    ...(Task ? [`Task: ${Task.Name} (${Task.ID})${Task.Node ? ` on ${Task.Node}` : ''}`] : []),
    ...Refusals.map(refusalInWords),
    ...quoted('The health check said:', HealthOutput ? HealthOutput.split('\n') : []),
    ...quoted('Its log ends:', Log),
    ...(LogError ? [`Its log cannot be read: ${LogError}`] : []),
    `What to do: ${Fix}`,
  ];
  return [`${Severity}: ${Cause}`, ...details.map((line) => `  ${line}`)];
}

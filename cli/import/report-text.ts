import { groupBy } from '../../core/util/collections.ts';
import { printable } from '../terminal/printable.ts';
import { table } from '../terminal/table.ts';
import type { HostPolicy } from './hosts.ts';
import type { Report } from './import.ts';
import type { Step } from './plan.ts';

const section = (title: string, lines: string[]): string[] =>
  lines.length > 0 ? [[title, ...lines.map((line) => `  ${printable(line)}`)].join('\n')] : [];

function namesByKind(steps: Step[]): string[] {
  const rows = [...groupBy(steps, ({ Kind }) => Kind)].map(([kind, alike]) => [
    `${kind}s`,
    printable(alike.map(({ Name }) => Name).join(', ')),
  ]);
  return rows.length > 0 ? table(rows).split('\n') : [];
}

function policySections(policies: HostPolicy[]): string[] {
  return [...groupBy(policies, ({ Settings, Services }) => JSON.stringify([Settings, Services])).values()].flatMap(
    (alike) => {
      const { Settings: { allow_privileged, allow_caps } = {}, Services = [] } = alike[0] ?? {};
      return section(
        `Put this in the agent's configuration on ${printable(alike.map(({ Host }) => Host).join(', '))}:`,
        [
          `# For ${Services.join(', ')}`,
          ...(allow_privileged ? ['allow_privileged: true'] : []),
          ...(allow_caps ? [`allow_caps: [${allow_caps.join(', ')}]`] : []),
        ],
      );
    },
  );
}

export function reportText({ DryRun, Steps, Policies, Logins }: Report): string {
  const having = (action: Step['Action']): Step[] => Steps.filter(({ Action }) => Action === action);
  const about = ({ Kind, Name }: Step, text: string | undefined): string => `${Kind} ${Name}: ${text}`;
  const isIdle = having('create').length === 0;
  return [
    ...section(DryRun ? 'Would import:' : 'Imported:', namesByKind(having('create'))),
    ...section('Imported earlier, and left as they are:', namesByKind(having('keep'))),
    ...section(
      'Differences:',
      Steps.flatMap((step) => step.Notes.map((note) => about(step, note))),
    ),
    ...section(
      'Refused:',
      having('refuse').map((step) => about(step, step.Reason)),
    ),
    ...policySections(Policies),
    ...section(
      'Swarm does not show registry logins. For each image that is private, run "docker login" and then:',
      Logins.map((name) => `docker service update --detach --with-registry-auth ${name}`),
    ),
    ...(DryRun || isIdle ? ['Nothing was changed.'] : []),
  ].join('\n\n');
}

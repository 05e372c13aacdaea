import type { VNode } from 'preact';
import type { ScheduleStatus } from '../../../core/protocol/diagnosis.ts';
import type { ServiceSummary } from '../../../core/protocol/summaries/services.ts';
import { counted } from '../../../core/util/units.ts';
import { path } from '../../api/client.ts';
import { Badge } from '../../components/badge.tsx';
import { pairsOf } from '../../components/labels.tsx';
import { Meter } from '../../components/meter.tsx';
import { Card, Facts } from '../../components/page.tsx';
import { Problems } from '../../components/problems.tsx';
import { Ago } from '../../components/time.tsx';
import { Usage } from '../usage/usage.tsx';
import { ImageName, Ports } from './parts.tsx';

const RESULTS = { succeeded: 'good', failed: 'bad', replaced: 'idle' } as const;

const Schedule = ({ schedule }: { schedule: ScheduleStatus }): VNode => (
  <Card title="Schedule">
    <Facts
      facts={[
        ['Cron', <code>{`${schedule.Cron} (${schedule.Timezone})`}</code>],
        ['Next run', <Ago at={schedule.NextAt} />],
        ['This run began', schedule.RunningSince && <Ago at={schedule.RunningSince} />],
        [
          'Last run',
          schedule.Last ? (
            <>
              <Badge tone={RESULTS[schedule.Last.Result]}>{schedule.Last.Result}</Badge>{' '}
              <Ago at={schedule.Last.EndedAt} />
            </>
          ) : (
            'None yet'
          ),
        ],
        ['Skipped', schedule.Skipped && counted(schedule.Skipped.Count, 'tick')],
      ]}
    />
  </Card>
);

export function Overview({ summary }: { summary: ServiceSummary }): VNode {
  const { ID, Stack, Service, Diagnosis, Rollout } = summary;
  const update = Service.UpdateStatus;
  return (
    <>
      <Problems problems={Diagnosis.Problems.filter(({ Kind }) => !(Rollout && Kind === 'updating'))} />
      {Rollout && update && (
        <Card title={update.State.startsWith('rollback') ? 'Rollback' : 'Update'} aside={<Ago at={update.StartedAt} />}>
          <Meter label="Tasks replaced" value={Rollout.Replaced} total={Rollout.Slots} format={String} />
        </Card>
      )}
      <Card title="Details">
        <Facts
          facts={[
            ['Tasks', summary.State],
            ['Mode', summary.Mode.replace('-', ' ')],
            ['Image', summary.Image && <ImageName image={summary.Image} />],
            ['Ports', summary.Ports.length > 0 && <Ports ports={summary.Ports} />],
            ['Restarts', summary.Restarts],
            ['Stack', Stack && <a href={path`/ui/stacks/${Stack}`}>{Stack}</a>],
            ['Changed', <Ago at={Service.UpdatedAt} />],
            ['ID', <code>{ID}</code>],
            ['Labels', pairsOf(Service.Spec.Labels)],
          ]}
        />
      </Card>
      {Diagnosis.Schedule && <Schedule schedule={Diagnosis.Schedule} />}
      {Diagnosis.Autoscaling && (
        <Card title="Autoscaling">
          <p>{Diagnosis.Autoscaling}</p>
        </Card>
      )}
      {summary.Health !== 'idle' && <Usage address={path`/starling/summaries/services/${ID}/usage`} />}
    </>
  );
}

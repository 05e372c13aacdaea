import type { VNode } from 'preact';
import { useRoute } from 'preact-iso/router';
import type { ReleaseDetail } from '../../../core/protocol/releases.ts';
import type { Step } from '../../../core/protocol/stacks.ts';
import { counted } from '../../../core/util/units.ts';
import { path } from '../../api/client.ts';
import { POLL_MS, useRead } from '../../api/queries.ts';
import { Empty, Failure, Loaded } from '../../components/loaded.tsx';
import { Card, Facts, Page } from '../../components/page.tsx';
import { type Column, Table } from '../../components/table.tsx';
import { Ago } from '../../components/time.tsx';
import { Changes } from '../services/parts.tsx';
import { OutcomeBadge } from './outcome.tsx';

/** A release that has ended hardly changes, and may be large. */
const ENDED_POLL_MS = 60_000;

const IMAGE_COLUMNS: Column<[service: string, image: string]>[] = [
  { title: 'Service', cell: ([service]) => <a href={path`/ui/services/${service}`}>{service}</a> },
  { title: 'Image', cell: ([, image]) => <code>{image}</code> },
  { title: 'Pinned', cell: ([, image]) => (image.includes('@') ? 'yes' : 'no') },
];

const StepItem = ({ step: { Action, Kind, Name, Restarts, Changes: changes } }: { step: Step }): VNode => (
  <div class="step">
    <h3>
      {Name}{' '}
      <span class="remark">
        {Action} {Kind}
        {Restarts ? `, which restarts ${counted(Restarts, 'task')}` : ''}
      </span>
    </h3>
    {changes.length > 0 && <Changes changes={changes} />}
  </div>
);

function Detail({ stack, release }: { stack: string; release: ReleaseDetail }): VNode {
  const { Message, RollbackTo } = release;
  const steps = release.Steps.filter(({ Action }) => Action !== 'keep');
  return (
    <>
      {Message && <Failure error={new Error(Message)} />}
      <Card title="Details">
        <Facts
          facts={[
            ['Began', <Ago at={release.CreatedAt} />],
            ['Token', release.Token],
            [
              'A rollback to',
              RollbackTo && <a href={path`/ui/stacks/${stack}/releases/${RollbackTo}`}>Release {RollbackTo}</a>,
            ],
          ]}
        />
      </Card>
      <Card title="Changes">
        {steps.map((step) => (
          <StepItem key={`${step.Kind} ${step.Name}`} step={step} />
        ))}
        {steps.length === 0 && <Empty>It had nothing left to change.</Empty>}
      </Card>
      <Card title="Images">
        <Table
          label="Images"
          columns={IMAGE_COLUMNS}
          rows={Object.entries(release.Images)}
          keyOf={([service]) => service}
          empty="It has no services."
        />
      </Card>
    </>
  );
}

export function ReleasePage(): VNode {
  const { id = '', number } = useRoute().params;
  const query = useRead<ReleaseDetail>(path`/starling/stacks/${id}/releases/${number}`, (release) =>
    release && release.Outcome !== 'deploying' ? ENDED_POLL_MS : POLL_MS,
  );
  return (
    <Page
      title={`Release ${number} of ${id}`}
      parent={{ title: 'Releases', href: path`/ui/stacks/${id}/releases` }}
      state={query.data && <OutcomeBadge outcome={query.data.Outcome} />}
    >
      <Loaded query={query}>{(release) => <Detail stack={id} release={release} />}</Loaded>
    </Page>
  );
}

import type { VNode } from 'preact';
import { useContext } from 'preact/hooks';
import { useLocation, useRoute } from 'preact-iso/router';
import type { Release } from '../../../core/protocol/releases.ts';
import { path } from '../../api/client.ts';
import { useRead } from '../../api/queries.ts';
import { SessionContext } from '../../api/session.ts';
import { Action } from '../../components/action.tsx';
import { Loaded } from '../../components/loaded.tsx';
import { Page } from '../../components/page.tsx';
import { TabViews } from '../../components/tab-views.tsx';
import { type Column, Table } from '../../components/table.tsx';
import { Ago } from '../../components/time.tsx';
import { ServiceTable } from '../services/list.tsx';
import { ImageName } from '../services/parts.tsx';
import { OutcomeBadge } from './outcome.tsx';
import { removeStack } from './remove.ts';

const IMAGES_SHOWN = 5;

function NewImages({ release, before }: { release: Release; before: Release | undefined }): VNode {
  const images = Object.entries(release.Images).filter(([service, image]) => before?.Images[service] !== image);
  return (
    <ul class="plain-list">
      {images.slice(0, IMAGES_SHOWN).map(([service, image]) => (
        <li key={service}>
          <ImageName image={image} />
        </li>
      ))}
      {images.length > IMAGES_SHOWN && <li class="muted">and {images.length - IMAGES_SHOWN} more</li>}
      {images.length === 0 && <li class="muted">None</li>}
    </ul>
  );
}

const columnsOf = (stack: string, history: Release[]): Column<Release>[] => [
  {
    title: 'Release',
    cell: (each) => <a href={path`/ui/stacks/${stack}/releases/${each.Number}`}>Release {each.Number}</a>,
  },
  {
    title: 'Outcome',
    cell: ({ Outcome, Message, RollbackTo }) => (
      <div class="stacked">
        <OutcomeBadge outcome={Outcome} />
        {RollbackTo && <p class="remark">A rollback to release {RollbackTo}</p>}
        {Message && <p class="remark">{Message}</p>}
      </div>
    ),
  },
  { title: 'Began', cell: ({ CreatedAt }) => <Ago at={CreatedAt} /> },
  { title: 'Token', cell: ({ Token }) => Token },
  { title: 'New images', cell: (each) => <NewImages release={each} before={history[history.indexOf(each) - 1]} /> },
];

function Releases({ stack }: { stack: string }): VNode {
  return (
    <Loaded query={useRead<Release[]>(path`/starling/stacks/${stack}/releases`)}>
      {(history) => (
        <Table
          label="Releases"
          columns={columnsOf(stack, history)}
          rows={history.toReversed()}
          keyOf={(release) => `${release.Number}`}
          empty={
            <>
              This stack has no releases, since <code>docker stack deploy</code> keeps none. To get them, deploy the
              same file with <code>starling deploy -f FILE {stack}</code>.
            </>
          }
        />
      )}
    </Loaded>
  );
}

function Remove({ stack }: { stack: string }): VNode | null {
  const { route } = useLocation();
  if (useContext(SessionContext)?.Stacks?.includes(stack) === false) return null;
  return (
    <Action
      needs="service.remove"
      label="Remove"
      title={`Remove stack ${stack}?`}
      isDestructive
      submit={() => removeStack(stack).then(() => route('/ui/stacks'))}
    >
      <p>Its services, secrets, configs, networks and releases are removed. Its volumes stay. This cannot be undone.</p>
    </Action>
  );
}

export function StackPage(): VNode {
  const { id = '' } = useRoute().params;
  return (
    <Page key={id} title={id} parent={{ title: 'Stacks', href: '/ui/stacks' }} actions={<Remove stack={id} />}>
      <TabViews
        base={path`/ui/stacks/${id}`}
        tabs={[
          { title: 'Services', view: <ServiceTable stack={id} /> },
          { title: 'Releases', view: <Releases stack={id} /> },
        ]}
      />
    </Page>
  );
}

import type { ComponentChildren, VNode } from 'preact';
import type { EventRow } from '../../../core/protocol/summaries/events.ts';
import { path } from '../../api/client.ts';
import { Loaded } from '../../components/loaded.tsx';
import { type Column, Table } from '../../components/table.tsx';
import { Ago } from '../../components/time.tsx';
import { type EventQuery, useEvents } from './use-events.ts';

const VERBS = { create: 'Created', update: 'Updated', remove: 'Removed' };

function objectOf({ Type, Action, ID, Attributes: { name = ID } }: EventRow): ComponentChildren {
  return Action === 'remove' ? name : <a href={path`/ui/${Type}s/${Type === 'service' ? name : ID}`}>{name}</a>;
}

/** A digest would fill the cell. */
const short = (value = 'none'): string => value.replace(/(@sha256:\w{8})\w+/, '$1');

function detailsOf({ Attributes }: EventRow): string {
  const changes = Object.keys(Attributes).flatMap((key) => /^(.*)\.new$/.exec(key)?.[1] ?? []);
  const { 'node.name': node, error } = Attributes;
  return [
    ...changes.map((key) => `${key}: ${short(Attributes[`${key}.old`])} → ${short(Attributes[`${key}.new`])}`),
    node && `on ${node}`,
    error,
  ]
    .filter(Boolean)
    .join(' · ');
}

const COLUMNS: Column<EventRow>[] = [
  { title: 'Object', cell: objectOf },
  { title: 'Event', cell: ({ Action, Type }) => `${VERBS[Action]}\u00a0${Type}` },
  { title: 'Details', cell: detailsOf },
  { title: 'When', cell: ({ Time }) => <Ago at={Time} /> },
];

/** The latest events, newest first. It reads them itself. */
export function EventTable(query: EventQuery): VNode {
  const { type, search } = query;
  const latest = useEvents(query);
  return (
    <Loaded query={latest}>
      {({ Events, Since }) => (
        <Table
          label="Events"
          columns={COLUMNS}
          rows={Events}
          keyOf={({ Key }) => Key}
          empty={
            <>
              No {search || type ? 'such ' : ''}events since <Ago at={Since} />.
            </>
          }
        />
      )}
    </Loaded>
  );
}

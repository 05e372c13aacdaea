import type { ComponentChildren, VNode } from 'preact';
import { useContext } from 'preact/hooks';
import type { TokenReply } from '../../../core/engine/replies.ts';
import { call, path } from '../../api/client.ts';
import { useRead } from '../../api/queries.ts';
import { SessionContext } from '../../api/session.ts';
import { Action } from '../../components/action.tsx';
import { Badge } from '../../components/badge.tsx';
import { Loaded } from '../../components/loaded.tsx';
import { Page } from '../../components/page.tsx';
import { type Column, Table } from '../../components/table.tsx';
import { Ago } from '../../components/time.tsx';
import { CreateToken } from './create-token.tsx';

const EVERY_MS = 15_000;

function scopeOf({ Stacks, Networks = [] }: TokenReply): string {
  return Stacks ? [...Stacks, ...Networks.map((name) => `network ${name}`)].join(', ') : 'Whole cluster';
}

function expiryOf({ ExpiresAt }: TokenReply): ComponentChildren {
  if (!ExpiresAt) return <span class="muted">Never</span>;
  return Date.parse(ExpiresAt) <= Date.now() ? <Badge tone="idle">Expired</Badge> : <Ago at={ExpiresAt} />;
}

function Revoke({ token: { ID, Name } }: { token: TokenReply }): VNode {
  const isOwn = useContext(SessionContext)?.Name === Name;
  const submit = (): Promise<void> => call('DELETE', path`/starling/tokens/${ID}`);
  return (
    <Action needs="token.remove" label="Revoke" title={`Revoke token ${Name}?`} isDestructive submit={submit}>
      <p>It stops working at once, and its sessions end. This cannot be undone.</p>
      {isOwn && <strong>You are signed in with this token.</strong>}
    </Action>
  );
}

const COLUMNS: Column<TokenReply>[] = [
  { title: 'Name', cell: ({ Name }) => <a href={path`/ui/audit?token=${Name}`}>{Name}</a> },
  { title: 'Role', cell: ({ Role }) => Role },
  { title: 'Scope', cell: scopeOf },
  { title: 'Created', cell: ({ CreatedAt }) => <Ago at={CreatedAt} /> },
  { title: 'Expires', cell: expiryOf },
  {
    title: 'Last used',
    cell: ({ LastUsedAt }) => (LastUsedAt ? <Ago at={LastUsedAt} /> : <span class="muted">Never</span>),
  },
  { title: 'Actions', cell: (token) => <Revoke token={token} /> },
];

export function Tokens(): VNode {
  const tokens = useRead<TokenReply[]>('/starling/tokens', EVERY_MS);
  return (
    <Page title="Tokens" actions={<CreateToken />}>
      <Loaded query={tokens}>
        {(all) => (
          <Table
            label="Tokens"
            columns={COLUMNS}
            rows={all.toSorted((a, b) => a.Name.localeCompare(b.Name))}
            keyOf={({ ID }) => ID}
            empty="No tokens yet. Create one for each person and each pipeline."
          />
        )}
      </Loaded>
      <p class="muted">A last use may be five minutes behind. A name leads to that token's audit trail.</p>
    </Page>
  );
}

import { Copy } from 'lucide-preact';
import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { TokenCreated } from '../../../core/engine/replies.ts';
import { call } from '../../api/client.ts';
import { Action } from '../../components/action.tsx';

const DAY_S = 86_400;

function create(form: FormData): Promise<TokenCreated> {
  return call('POST', '/starling/tokens', {
    Name: form.get('name'),
    Role: form.get('role'),
    Stacks: String(form.get('stacks') ?? '').match(/[^\s,]+/g) ?? [],
    ExpiresInSeconds: form.get('days') ? Number(form.get('days')) * DAY_S : undefined,
  });
}

export const CreateToken = (): VNode => (
  <Action
    needs="token.create"
    label="Create token"
    title="Create a token"
    submit={create}
    result={(made) => <NewToken {...made} />}
  >
    <Fields />
  </Action>
);

function Fields(): VNode {
  const [role, setRole] = useState('viewer');
  return (
    <>
      <label>
        Name
        <input name="name" required autocomplete="off" autocapitalize="off" />
      </label>
      <label>
        Role
        <select name="role" value={role} onChange={({ currentTarget }) => setRole(currentTarget.value)}>
          <option value="viewer">Viewer: reads</option>
          <option value="deployer">Deployer: changes its stacks</option>
          <option value="admin">Admin: changes anything</option>
        </select>
      </label>
      {role !== 'admin' && (
        <label>
          Stacks, with commas between
          <input
            name="stacks"
            required={role === 'deployer'}
            placeholder={role === 'viewer' ? 'The whole cluster' : ''}
            autocapitalize="off"
          />
        </label>
      )}
      <label>
        Days until it expires
        <input name="days" type="number" min={1} defaultValue="90" placeholder="Never" />
      </label>
    </>
  );
}

function NewToken({ Name, Token }: TokenCreated): VNode {
  const button = useRef<HTMLButtonElement>(null);
  const [outcome, setOutcome] = useState('');
  useEffect(() => button.current?.focus(), []);
  const copy = (): Promise<void> =>
    navigator.clipboard.writeText(Token).then(
      () => setOutcome('Copied.'),
      () => setOutcome('The browser did not allow it. Select the token and copy it.'),
    );
  return (
    <>
      <p>
        Copy the token <strong>{Name}</strong> now. It is not shown again.
      </p>
      <pre>{Token}</pre>
      <div class="row">
        <button ref={button} type="button" class="primary" onClick={copy}>
          <Copy /> Copy
        </button>
        <span role="status">{outcome}</span>
      </div>
    </>
  );
}

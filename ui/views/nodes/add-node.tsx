import type { VNode } from 'preact';
import type { SwarmReply } from '../../../core/engine/replies.ts';
import { joinCommand, WHERE_FROM } from '../../../core/protocol/join-command.ts';
import { call } from '../../api/client.ts';
import { Action } from '../../components/action.tsx';
import { Prose } from '../../components/problems.tsx';

const LOOPBACK = /^(localhost|127\.[\d.]+|\[::1\])$/;

/** The join token is fetched only now, so it is on no screen that was merely left open. */
async function commandFor(form: FormData): Promise<string> {
  const { JoinTokens } = await call<SwarmReply>('GET', '/swarm');
  return joinCommand(location.origin, form.get('role') === 'manager' ? JoinTokens.Manager : JoinTokens.Worker);
}

const instructions = (command: string): VNode => (
  <>
    <p>
      <Prose text={WHERE_FROM} /> Then run there:
    </p>
    <pre>{command}</pre>
    {LOOPBACK.test(location.hostname) && (
      <p class="notice warning">
        {location.origin} works on this machine only. Give --server an address that the new host reaches.
      </p>
    )}
  </>
);

export const AddNode = (): VNode => (
  <Action needs="join-token.read" label="Add a node" title="Add a node" submit={commandFor} result={instructions}>
    <p>This shows the command to run on the new host. Anyone who has its token can join the cluster.</p>
    <label>
      Role
      <select name="role">
        <option value="worker">Worker</option>
        <option value="manager">Manager, which can also change the cluster</option>
      </select>
    </label>
  </Action>
);

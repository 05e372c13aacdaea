import { STACK_LABEL } from '../../../core/protocol/stack-label.ts';
import { call, path, Refusal, withQuery } from '../../api/client.ts';

/** The order of `docker stack rm`. Services go first, since they hold the rest. */
const KINDS = ['services', 'secrets', 'configs', 'networks'];

/** One refusal does not stop the rest. A second try removes what is left. */
export async function removeStack(stack: string): Promise<void> {
  const filters = JSON.stringify({ label: [`${STACK_LABEL}=${stack}`] });
  const refusals: string[] = [];
  for (const kind of KINDS) {
    for (const { ID, Id } of await call<{ ID?: string; Id?: string }[]>('GET', withQuery(`/${kind}`, { filters }))) {
      await call('DELETE', path`/${kind}/${ID ?? Id}`).catch((error: unknown) => {
        if (!(error instanceof Refusal)) throw error;
        if (error.status !== 404) refusals.push(error.message);
      });
    }
  }
  if (refusals.length > 0) throw new Error(`Part of ${stack} was not removed: ${refusals.join('; ')}`);
}

import type { VNode } from 'preact';
import { useContext } from 'preact/hooks';
import type { TaskMove } from '../../../core/protocol/moves.ts';
import { path } from '../../api/client.ts';
import { SessionContext } from '../../api/session.ts';
import { Badge, type Tone } from '../../components/badge.tsx';
import { Problems } from '../../components/problems.tsx';

const TONES: Record<Exclude<TaskMove['State'], 'planned'>, Tone> = {
  waiting: 'idle',
  moving: 'busy',
  stopping: 'busy',
  blocked: 'bad',
  'given-up': 'warning',
};
const MOST_SHOWN = 30;

/** Drains and rebalancing concern every stack, so their routes are closed to a token that is limited to some. */
export const useSeesMoves = (): boolean => useContext(SessionContext)?.Stacks === undefined;

/** Those that are blocked come first. */
export function Moves({ moves }: { moves: TaskMove[] }): VNode {
  const shown = moves.toSorted((a, b) => Number(!a.Blocker) - Number(!b.Blocker)).slice(0, MOST_SHOWN);
  return (
    <ul class="moves">
      {shown.map(({ TaskID, Task, From, To, State, Detail, Blocker }) => (
        <li key={TaskID}>
          <div class="row">
            {State !== 'planned' && <Badge tone={TONES[State]}>{State}</Badge>}
            <a href={path`/ui/tasks/${TaskID}`}>{Task}</a>
            {To && `${From} → ${To}`}
            {State !== 'planned' && <span class="muted">{Detail}</span>}
          </div>
          {Blocker && <Problems problems={[Blocker]} />}
        </li>
      ))}
      {moves.length > shown.length && <li class="muted">And {moves.length - shown.length} more.</li>}
    </ul>
  );
}

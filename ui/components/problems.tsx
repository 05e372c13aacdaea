import './problems.css';
import { CircleX, Info } from 'lucide-preact';
import type { ComponentChildren, VNode } from 'preact';
import type { Problem } from '../../core/protocol/diagnosis.ts';
import { refusalInWords } from '../../core/protocol/refusals.ts';
import { path } from '../api/client.ts';

/** The server's sentences put commands between backticks. */
export const Prose = ({ text }: { text: string }): VNode => (
  <>{text.split(/`([^`]+)`/).map((part, at) => (at % 2 === 1 ? <code key={at}>{part}</code> : part))}</>
);

function ProblemItem({ problem }: { problem: Problem }): VNode {
  const { Severity, Cause, Fix, Refusals = [], HealthOutput, Task } = problem;
  const [Icon, tone, word] = Severity === 'error' ? [CircleX, 'bad', 'Error'] : [Info, 'busy', 'Notice'];
  return (
    <li class={tone}>
      <Icon role="img" aria-label={word} />
      <div>
        <p>{Cause}</p>
        {Refusals.map((refusal) => (
          <p key={refusal.Reason} class="muted">
            {refusalInWords(refusal)}
          </p>
        ))}
        {HealthOutput && <pre>{HealthOutput}</pre>}
        <p class="muted">
          <strong>Fix:</strong> <Prose text={Fix} />
        </p>
        {Task && (
          <p class="muted">
            Task <a href={path`/ui/tasks/${Task.ID}`}>{Task.Name}</a>
            {Task.Node && ` on ${Task.Node}`}
          </p>
        )}
      </div>
    </li>
  );
}

/** Each cause with its fix, as `starling why` gives them. With none, nothing is shown. */
export function Problems({ problems, heading }: { problems: Problem[]; heading?: ComponentChildren }): VNode | null {
  if (problems.length === 0) return null;
  return (
    <div class={`problems ${problems.some(({ Severity }) => Severity === 'error') ? 'bad' : 'busy'}`}>
      {heading}
      <ul>
        {problems.map((problem, at) => (
          <ProblemItem key={at} problem={problem} />
        ))}
      </ul>
    </div>
  );
}

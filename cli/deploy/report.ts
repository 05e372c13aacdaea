import pLimit from 'p-limit';
import { Diagnosis } from '../../core/protocol/diagnosis.ts';
import { type ProblemWithLog, problemsText } from '../diagnosis/text.ts';
import { printable } from '../terminal/printable.ts';
import type { Result } from './deploy.ts';
import type { Standing } from './judge.ts';
import type { Api } from './session.ts';

const DIAGNOSES_AT_ONCE = 4;

export interface Report extends Result {
  Services: (Standing & { Problems?: ProblemWithLog[] })[];
}

/** Adds what is wrong with each service that failed or was late. */
export async function explain(api: Api, result: Result): Promise<Report> {
  if (result.Outcome !== 'failed') return result;
  const Services = await pLimit(DIAGNOSES_AT_ONCE).map(result.Services, async (standing) =>
    standing.State === 'failed' || standing.State === 'converging'
      ? { ...standing, Problems: await problemsOf(api, standing.Name) }
      : standing,
  );
  return { ...result, Services };
}

/** The service may not exist, and the failure stands without its diagnosis. */
async function problemsOf(api: Api, name: string): Promise<ProblemWithLog[]> {
  const path = `/starling/diagnosis/services/${encodeURIComponent(name)}`;
  const diagnosis = await api.call({ path }, Diagnosis).catch(() => undefined);
  const problems = diagnosis?.Name === name ? diagnosis.Problems : [];
  return Promise.all(
    problems.map(async (problem) =>
      // A task that never passes its health check has a log too.
      problem.Task && (problem.Task.HasLog || problem.Cause.includes('health check'))
        ? { ...problem, ...(await api.lastLines(problem.Task.ID)) }
        : problem,
    ),
  );
}

export const hasSucceeded = ({ Outcome }: Result): boolean => Outcome !== 'failed' && Outcome !== 'interrupted';

export function reportText(report: Report): string {
  const details = report.Services.flatMap(({ Name, Problems = [] }) =>
    Problems.length > 0 ? problemsText(`What went wrong with ${Name}:`, Problems) : [],
  );
  return [...details, verdictOf(report).split('\n').map(printable).join('\n')].join('\n\n');
}

function verdictOf({ Stack, Outcome, Release, Message, Plan }: Result): string {
  if (!Plan) return `error: ${Message}`;
  const subject = Release === undefined ? `The deploy of ${Stack}` : `Release ${Release} of ${Stack}`;
  switch (Outcome) {
    case 'planned':
      return 'This was a dry run, and changed nothing.';
    case 'succeeded':
      return Release === undefined ? `${Stack} is up to date, and has converged.` : `${subject} has converged.`;
    case 'detached':
      return Release === undefined ? `${Stack} is up to date.` : `${subject} is written, and may not have converged.`;
    default:
      return `error: ${subject} ${Outcome === 'failed' ? 'failed' : 'was interrupted'}.\n  ${Message}`;
  }
}

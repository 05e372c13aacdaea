import { hasError, type Problem } from '../../core/protocol/diagnosis.ts';
import { type Paged, type PageQuery, pageOf } from '../../core/protocol/pages.ts';
import { HEALTHS, type Health, type ServiceRow, type ServiceSummary } from '../../core/protocol/summaries/services.ts';
import { sum } from '../../core/util/collections.ts';
import { readServices, readSurroundings, withPaths, withTasks } from '../diagnosis/reads.ts';
import { diagnoseService, isShort, needsTasks } from '../diagnosis/service.ts';
import type { ServiceState } from '../diagnosis/state.ts';
import { notFound } from '../http/errors.ts';
import type { ServicesContext } from '../services/context.ts';
import { isJob, modeOf } from '../services/mode.ts';
import { type Group, groups, type Service, type ServiceCounts } from '../services/records.ts';
import { isPaused, isUpdating } from '../services/runs.ts';
import { filledPort } from '../services/spec/defaults.ts';
import { stackOf } from '../services/stack.ts';
import { serviceView } from '../services/view.ts';
import { values } from '../store/store.ts';
import { handleOf } from '../tasks/ids.ts';

function healthOf(state: ServiceState, problems: Problem[]): Health {
  if (hasError(problems)) return hasError(problems.filter(({ Kind }) => Kind !== 'short')) ? 'failing' : 'short';
  if (isUpdating(state.service)) return 'updating';
  if (state.counts.running === 0) return isShort(state) ? 'starting' : 'idle';
  return isShort(state) && !isJob(modeOf(state.service.spec)) ? 'starting' : 'healthy';
}

export function serviceRow(state: ServiceState, { ID, Name, State, Problems } = diagnoseService(state)): ServiceRow {
  const { spec, endpoint } = state.service;
  return {
    ID,
    Name,
    Stack: stackOf(state.service),
    Mode: modeOf(spec),
    Health: healthOf(state, Problems),
    State,
    Cause: Problems.find(({ Severity }) => Severity === 'error')?.Cause,
    Image: spec.TaskTemplate?.ContainerSpec?.Image ?? '',
    Ports: (endpoint?.ports ?? []).map(filledPort),
  };
}

type Ranked = Pick<ServiceRow, 'Name' | 'Health'>;

const NAMES = new Intl.Collator('en', { numeric: true });
export const isFailing = ({ Health }: Ranked): boolean => Health === 'failing' || Health === 'short';
export const byName = (a: { Name: string }, b: { Name: string }): number => NAMES.compare(a.Name, b.Name);
/** Only failure moves a row, so that a list holds still during a rollout. */
export const failingFirst = (a: Ranked, b: Ranked): number =>
  Number(isFailing(b)) - Number(isFailing(a)) || byName(a, b);

export const worstOf = (rows: Ranked[]): Health =>
  HEALTHS.find((health) => rows.some(({ Health }) => Health === health)) ?? 'idle';

export function serviceList(states: ServiceState[], query: PageQuery, onlyFailing: boolean): Paged<ServiceRow> {
  const rows = states.map((state) => serviceRow(state)).sort(failingFirst);
  const textOf = ({ Name, Image, Ports }: ServiceRow): string =>
    [Name, Image.split('@')[0], ...Ports.map(({ PublishedPort }) => PublishedPort)].join(' ');
  return pageOf(onlyFailing ? rows.filter(isFailing) : rows, query, textOf);
}

/** By the groups' own counts. A slot is done once it has given its permit back. */
function rolloutOf({ updateStatus, run }: Service, all: Group[]): ServiceSummary['Rollout'] {
  const Slots = updateStatus?.slots;
  if (!Slots || all.some(({ status }) => status?.run !== run)) return undefined;
  const left = sum(
    all,
    ({ status, rollout }) =>
      new Set([...(status?.outdated ?? []), ...(status?.disrupted ?? []), ...rollout.permits]).size,
  );
  return { Replaced: Math.max(0, Slots - left), Slots };
}

export async function readServiceSummary(context: ServicesContext, service: Service): Promise<ServiceSummary> {
  const isRolling = isUpdating(service) || isPaused(service);
  const [[counted], all] = await Promise.all([
    readSurroundings(context).then(async (around) =>
      withPaths(context, await readServices(context, around, [service])),
    ),
    isRolling ? context.store.list(groups(handleOf(service.id))) : [],
  ]);
  if (!counted) throw notFound('service', service.id);
  const state = needsTasks(counted) ? await withTasks(context, counted) : counted;
  const Diagnosis = diagnoseService(state);
  const { restarts = 0 }: ServiceCounts = state.counts;
  return {
    ...serviceRow(state, Diagnosis),
    Service: serviceView(service),
    Diagnosis,
    Restarts: restarts,
    Rollout: isRolling ? rolloutOf(service, values(all)) : undefined,
  };
}

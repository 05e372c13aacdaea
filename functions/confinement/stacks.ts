import type { ServiceSpec } from '../../core/engine/service-spec.ts';
import type { FileKind } from '../../core/engine/task-files.ts';
import { specToSend } from '../../core/protocol/stack-specs.ts';
import type { Stack, Step } from '../../core/protocol/stacks.ts';
import type { WrittenKind, WrittenSpec } from '../http/confinement.ts';
import { withoutImpliedNetwork } from '../services/spec/driver-options.ts';
import { type Holdings, heldAs, isOwn } from './holdings.ts';
import { stackIn } from './labels.ts';
import { judgeObject } from './objects.ts';
import { explain, type Refusal } from './refusal.ts';
import { judgeGifts, judgeService, type Verdict } from './services.ts';

/** Another stack's service is left out, so that no refusal tells what is in it. */
function ownSpec(holdings: Holdings, name = ''): ServiceSpec | undefined {
  const spec = holdings.services.find((each) => each.spec.Name?.toLowerCase() === name.toLowerCase())?.spec;
  return isOwn(holdings, stackIn(spec?.Labels)) ? spec : undefined;
}

/** Judges the spec as the deploy would send it, once its earlier steps have been taken. */
function judgeMember(holdings: Holdings, given: ServiceSpec, steps: Step[]): Verdict {
  const current = ownSpec(holdings, given.Name);
  const find = (kind: FileKind, name: string): { id: string; name: string } => {
    const file = heldAs(holdings[kind], name) ?? { id: '', name };
    const isRotated = steps.some(({ Kind, Name, Action }) => Kind === kind && Name === name && Action === 'rotate');
    // A new version makes it a new spec, which names the same stack's file.
    return isRotated ? { id: file.id, name: `${name}.next` } : file;
  };
  return judgeService(holdings, withoutImpliedNetwork(specToSend(given, current, find)).spec, current);
}

/** The stack with its services' networks as they would be written. */
export function asWritten(holdings: Holdings, stack: Stack): Stack {
  const Services = stack.Services.map((service) => {
    const { Spec } = service;
    const Networks = judgeMember(holdings, Spec, []).spec.TaskTemplate?.Networks;
    return Networks ? { ...service, Spec: { ...Spec, TaskTemplate: { ...Spec.TaskTemplate, Networks } } } : service;
  });
  return { ...stack, Services };
}

export function stackWarnings(holdings: Holdings, { Services }: Stack): string[] {
  return Services.flatMap(({ Spec }) =>
    judgeMember(holdings, Spec, []).warnings.map((each) => `service ${Spec.Name}: ${each}`),
  );
}

/** Every refusal that the writes of a deploy would meet, each with its object. */
export function judgeStack(holdings: Holdings, stack: Stack, steps: Step[]): string[] {
  const about = (subject: string, refusals: Refusal[]): string[] =>
    refusals.map((refusal) => `${subject}: ${explain(refusal)}`);
  const objects = (kind: WrittenKind, specs: WrittenSpec[]): string[] =>
    specs.flatMap((spec) =>
      about(`${kind} ${spec.Name}`, judgeObject(holdings, kind, spec, heldAs(holdings[kind], spec.Name))),
    );
  const removed = steps.filter(({ Kind, Action }) => Kind === 'service' && Action === 'remove');
  return [
    ...objects('network', stack.Networks),
    ...objects('secret', stack.Secrets),
    ...objects('config', stack.Configs),
    ...objects('volume', stack.Volumes),
    ...stack.Services.flatMap(({ Spec }) => about(`service ${Spec.Name}`, judgeMember(holdings, Spec, steps).refusals)),
    ...removed.flatMap(({ Name }) => about(`service ${Name}`, judgeGifts(holdings, ownSpec(holdings, Name) ?? {}))),
  ];
}

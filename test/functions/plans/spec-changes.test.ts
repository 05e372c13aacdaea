import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ContainerSpec } from '../../../core/engine/container-spec.ts';
import { TaskTemplate } from '../../../core/engine/service-spec.ts';
import { specChanges } from '../../../functions/plans/spec-changes.ts';
import { meaningOf } from '../../../functions/services/spec/inheritance.ts';
import { roughly } from '../../support/arbitraries.ts';

const valid = (schema) => roughly(schema).filter((value) => schema.safeParse(value).success);
const specs = fc
  .oneof(
    valid(TaskTemplate),
    valid(ContainerSpec).map((ContainerSpec) => ({ ContainerSpec })),
  )
  .map((template) => ({ TaskTemplate: TaskTemplate.parse({ ContainerSpec: {}, ...template }) }));

test('a plan never hides a change that would replace tasks', () => {
  const plain = { TaskTemplate: { ContainerSpec: {} } };
  fc.assert(
    fc.property(specs, (spec) => {
      expect(specChanges(spec, structuredClone(spec), [])).toEqual([]);
      if (meaningOf({ spec }) !== meaningOf({ spec: plain })) expect(specChanges(plain, spec, [])).not.toEqual([]);
    }),
    { seed: 1, numRuns: 500 },
  );
});

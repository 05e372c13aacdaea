import { type Plan, PlanRequest } from '../../core/protocol/stacks.ts';
import { readHoldings } from '../confinement/reads.ts';
import { asWritten, judgeStack, stackWarnings } from '../confinement/stacks.ts';
import { readBody } from '../http/body.ts';
import { objectRoute, type Route } from '../http/route.ts';
import { stackSubject } from '../http/subject.ts';
import type { ServicesContext } from '../services/context.ts';
import { leftOut } from '../services/spec/accept.ts';
import { retrying } from '../store/store.ts';
import { Findings } from './findings.ts';
import { planStack } from './plan.ts';
import { readPresent } from './reads.ts';

export function planRoutes(context: ServicesContext): Route[] {
  return [
    objectRoute('POST', '/starling/stacks/:stack/plan', 'stack.plan', async (c) => {
      const name = c.req.param('stack');
      c.var.admit(stackSubject(name));
      const { value: request, unknown } = await readBody(c.req, PlanRequest);
      const present = await retrying(context, () => readPresent(context, name, request.Stack));
      const holdings = await readHoldings(context, c);
      const Stack = holdings ? asWritten(holdings, request.Stack) : request.Stack;
      const plan = planStack(name, { ...request, Stack }, present, new Findings(holdings !== undefined));
      const refusals = holdings ? judgeStack(holdings, request.Stack, plan.Steps) : [];
      if (refusals.length > 0) {
        c.set('verdict', 'refused');
        // The rest of such a plan could tell of the objects that it may not name.
        return c.json({ Steps: [], Errors: refusals, Warnings: [] } satisfies Plan);
      }
      const ofScope = holdings ? stackWarnings(holdings, request.Stack) : [];
      return c.json({ ...plan, Warnings: [...plan.Warnings, ...ofScope, ...unknown.map(leftOut)] } satisfies Plan);
    }),
  ];
}

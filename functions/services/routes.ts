import type { ServiceCreated, ServiceUpdated } from '../../core/engine/replies.ts';
import { ServiceSpec } from '../../core/engine/service-spec.ts';
import { readBody } from '../http/body.ts';
import type { Confinement } from '../http/confinement.ts';
import { badRequest } from '../http/errors.ts';
import { checkVersion, Filters, flagOf } from '../http/query.ts';
import { listRoute, objectRoute, type Route } from '../http/route.ts';
import { networkWarnings } from '../networks/service-warnings.ts';
import { withTakenPorts } from '../networks/taken-ports.ts';
import { retrying } from '../store/store.ts';
import { createService, removeService, rollBackService, updateService } from './commands.ts';
import type { ServicesContext } from './context.ts';
import { admitService, seenInStack, serviceSubject } from './find.ts';
import { withLogin } from './logins.ts';
import { modeOf } from './mode.ts';
import { randomName } from './names.ts';
import { readCounts } from './reads.ts';
import type { Service } from './records.ts';
import { accept } from './spec/accept.ts';
import { withDefaults } from './spec/defaults.ts';
import { matchesRuntime, serviceView } from './view.ts';

const FILTERS = ['id', 'name', 'label', 'mode', 'runtime'] as const;

async function allWarnings(context: ServicesContext, written: Service, ofSpec: string[]): Promise<string[] | null> {
  const warnings = [...ofSpec, ...(await networkWarnings(context, written))];
  return warnings.length > 0 ? warnings : null;
}

export function serviceRoutes(context: ServicesContext, confine: Confinement): Route[] {
  const { store, random } = context;

  return [
    listRoute('GET', '/services', 'service.read', async (c) => {
      const filters = new Filters(c.req.query('filters'), FILTERS);
      filters.restrict('mode', ['replicated', 'global', 'replicated-job', 'global-job']);
      const matching = (await seenInStack(context, c.var, filters.values('label'))).filter(
        ({ id, spec, removed }) =>
          !removed &&
          filters.begins('id', id) &&
          filters.begins('name', spec.Name ?? '') &&
          filters.labelled('label', spec.Labels) &&
          filters.equals('mode', modeOf(spec)) &&
          matchesRuntime(filters, spec.TaskTemplate),
      );
      if (!flagOf(c.req, 'status')) return c.json(matching.map((service) => serviceView(service)));
      const countsOf = await readCounts(store, matching);
      return c.json(matching.map((service) => serviceView(service, countsOf(service))));
    }),
    objectRoute('POST', '/services/create', 'service.create', async (c) => {
      const body = await readBody(c.req, ServiceSpec);
      const { spec: wanted, warnings } = accept(body, randomName(random));
      c.var.admit(serviceSubject({ spec: wanted }));
      const { spec, warnings: ofScope } = await confine.service(c, wanted);
      const service = await withLogin(context, c, undefined, spec, (login) =>
        retrying(context, () => createService(context, spec, login)),
      );
      return c.json(
        {
          ID: service.id,
          Warnings: await allWarnings(context, service, [...warnings, ...ofScope]),
        } satisfies ServiceCreated,
        201,
      );
    }),
    objectRoute('GET', '/services/:id', 'service.read', async (c) => {
      const value = await withTakenPorts(context, (await admitService(context, c.var, c.req.param('id'))).value);
      return c.json(
        serviceView(flagOf(c.req, 'insertDefaults') ? { ...value, spec: withDefaults(value.spec) } : value),
      );
    }),
    objectRoute('POST', '/services/:id/update', 'service.update', async (c) => {
      const body = await readBody(c.req, ServiceSpec);
      const rollback = c.req.query('rollback') || 'none';
      if (rollback !== 'none' && rollback !== 'previous') {
        throw badRequest(`unrecognized rollback option ${rollback}; use none or previous`);
      }
      const { service, warnings } = await retrying(context, async () => {
        const stored = await admitService(context, c.var, c.req.param('id'));
        const { spec: current, previous } = stored.value;
        const { spec: wanted, warnings } = accept(body, current.Name ?? '', current);
        checkVersion(c.req, 'service', stored.value);
        if (rollback === 'previous') {
          if (previous) await confine.service(c, previous.spec, current);
          return { service: await rollBackService(context, stored), warnings };
        }
        const { spec, warnings: ofScope } = await confine.service(c, wanted, current);
        return withLogin(context, c, stored.value, spec, async (login) => ({
          service: await updateService(context, stored, spec, login, 'user'),
          warnings: [...warnings, ...ofScope, ...(login.warning ? [login.warning] : [])],
        }));
      });
      return c.json({ Warnings: await allWarnings(context, service, warnings) } satisfies ServiceUpdated);
    }),
    objectRoute('DELETE', '/services/:id', 'service.remove', async (c) => {
      await retrying(context, async () => {
        const stored = await admitService(context, c.var, c.req.param('id'));
        await confine.serviceRemoval(c, stored.value.spec);
        await removeService(context, stored);
      });
      return c.body(null, 200);
    }),
  ];
}

import { IMPORTS, Item, type ItemOf, type PinList, PinRequest, type Verdict } from '../../core/protocol/imports.ts';
import { readBody } from '../http/body.ts';
import { ApiError } from '../http/errors.ts';
import { type Call, type Route, route } from '../http/route.ts';
import { subjectOf } from '../http/subject.ts';
import { Unavailable } from '../networks/unavailable.ts';
import { pinService } from '../services/commands.ts';
import type { ServicesContext } from '../services/context.ts';
import { admitService, seenServices } from '../services/find.ts';
import type { Service } from '../services/records.ts';
import { retrying } from '../store/store.ts';
import { hostImporter } from './hosts.ts';
import type { Importer } from './importer.ts';
import { fileImporter, networkImporter } from './objects.ts';
import { findHome, withHome, withoutHold, withoutHomes } from './pins.ts';
import { serviceImporter } from './services.ts';

const IMPORTERS: { [Kind in Item['Kind']]: Importer<ItemOf<Kind>> } = {
  host: hostImporter,
  network: networkImporter,
  secret: fileImporter,
  config: fileImporter,
  service: serviceImporter,
};

/** A refusal is an answer here, since the caller goes on to its other items. */
async function consider(context: ServicesContext, item: Item, isForReal: boolean): Promise<Verdict> {
  const importer: Importer<Item> = IMPORTERS[item.Kind];
  const found = await importer.find(context, item);
  if (found.State !== 'absent') return { ...found, Warnings: [] };
  try {
    const Warnings = await importer.check(context, item);
    if (isForReal) await importer.create(context, item);
    return { State: isForReal ? 'imported' : 'absent', Warnings };
  } catch (error) {
    const isRefusal = error instanceof Unavailable || (error instanceof ApiError && error.status !== 503);
    if (!isRefusal) throw error;
    return { State: 'absent', Refusal: error.message.replace(/^rpc error: code = \w+ desc = /, ''), Warnings: [] };
  }
}

export function importRoutes(context: ServicesContext): Route[] {
  const answer =
    (isForReal: boolean) =>
    async (c: Call): Promise<Response> => {
      const { value: item } = await readBody(c.req, Item);
      const { Kind, Name: name, Spec } = item;
      c.var.admit(Kind === 'host' ? { kind: 'node', name } : subjectOf(Kind, { name, labels: Spec.Labels }));
      const verdict = await retrying(context, () => consider(context, item, isForReal));
      if (isForReal && verdict.State !== 'imported') c.set('verdict', 'refused');
      return c.json(verdict);
    };
  const loosen =
    (pinsOf: (service: Service) => Service['pins']) =>
    async (c: Call): Promise<Response> => {
      await retrying(context, async () => {
        const stored = await admitService(context, c.var, c.req.param('id') ?? '');
        await pinService(context, stored, pinsOf(stored.value));
      });
      return c.json({});
    };

  return [
    route('POST', `${IMPORTS}/check`, 'import.read', answer(false)),
    route('POST', `${IMPORTS}/create`, 'import.create', answer(true)),
    route('GET', '/starling/pins', 'service.read', async (c) => {
      const pinned = (await seenServices(context, c.var)).flatMap(({ spec, pins, removed }) =>
        pins && !removed ? [{ Service: spec.Name ?? '', Pins: pins }] : [],
      );
      return c.json(pinned satisfies PinList);
    }),
    route('POST', '/starling/pins/:id', 'pin.update', async (c) => {
      const { value: request } = await readBody(c.req, PinRequest);
      await retrying(context, async () => {
        const stored = await admitService(context, c.var, c.req.param('id'));
        await pinService(context, stored, withHome(stored.value, await findHome(context, request)));
      });
      return c.json({});
    }),
    route('DELETE', '/starling/pins/:id', 'pin.update', loosen(withoutHomes)),
    route('DELETE', '/starling/pins/:id/hold', 'pin.update', loosen(withoutHold)),
  ];
}

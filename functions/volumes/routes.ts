import type { VolumeList } from '../../core/engine/replies.ts';
import { struct } from '../../core/engine/scalars.ts';
import { ClusterVolumeSpec, VolumeCreate } from '../../core/engine/volume.ts';
import { readStrictBody } from '../http/body.ts';
import type { Confinement } from '../http/confinement.ts';
import { ApiError } from '../http/errors.ts';
import { findNamed } from '../http/lookup.ts';
import { checkVersion, Filters, flagOf } from '../http/query.ts';
import { type Call, commonRoute, listRoute, objectRoute, type Route } from '../http/route.ts';
import { subjectOf } from '../http/subject.ts';
import { retrying, type Stored, values } from '../store/store.ts';
import type { VolumesContext } from './context.ts';
import { type Volume, volumes } from './records.ts';
import { volumeView } from './view.ts';
import { createVolume, removeVolume, updateVolume } from './writes.ts';

const FILTERS = ['name', 'driver', 'label', 'dangling'] as const;

export function volumeRoutes(context: VolumesContext, confine: Confinement): Route[] {
  const find = (c: Call<'/:id'>): Promise<Stored<Volume>> =>
    findNamed(context.store, 'volume', volumes, c.req.param('id'), {
      admitting: { access: c.var, subjectOf: (volume) => subjectOf('volume', volume) },
    });

  return [
    listRoute('GET', '/volumes', 'volume.read', async (c) => {
      const filters = new Filters(c.req.query('filters'), FILTERS);
      filters.restrict('dangling', ['true', '1', 'false', '0']);
      const matching = values(await context.store.list(volumes)).filter(
        ({ name, driver, labels, users, removed }) =>
          !removed &&
          c.var.sees(subjectOf('volume', { name, labels })) &&
          filters.allows('name', (part) => name.includes(part)) &&
          filters.equals('driver', driver) &&
          filters.labelled('label', labels) &&
          filters.allows('dangling', (wanted) => /^(true|1)$/i.test(wanted) === (Object.keys(users).length === 0)),
      );
      return c.json({ Volumes: matching.map(volumeView), Warnings: null } satisfies VolumeList);
    }),
    objectRoute('POST', '/volumes/create', 'volume.create', async (c) => {
      const request = await readStrictBody(c.req, VolumeCreate);
      c.var.admit(subjectOf('volume', { name: request.Name ?? '', labels: request.Labels }));
      await confine.object(c, 'volume', request);
      return c.json(volumeView(await retrying(context, () => createVolume(context, request))), 201);
    }),
    // As in Swarm, a prune leaves cluster volumes alone.
    commonRoute('POST', '/volumes/prune', 'volume.remove', (c) => c.json({ VolumesDeleted: [], SpaceReclaimed: 0 })),
    objectRoute('GET', '/volumes/:id', 'volume.read', async (c) => c.json(volumeView((await find(c)).value))),
    objectRoute('PUT', '/volumes/:id', 'volume.update', async (c) => {
      const { Spec = {} } = await readStrictBody(c.req, struct({ Spec: ClusterVolumeSpec }));
      await retrying(context, async () => {
        const stored = await find(c);
        checkVersion(c.req, 'volume', stored.value);
        await updateVolume(context, stored, Spec);
      });
      return c.body(null, 200);
    }),
    objectRoute('DELETE', '/volumes/:id', 'volume.remove', async (c) => {
      const force = flagOf(c.req, 'force');
      await retrying(context, async () => removeVolume(context, await find(c), force)).catch((error) => {
        // As for any volume, force forgives one that has gone already.
        if (!(force && error instanceof ApiError && error.status === 404)) throw error;
      });
      return c.body(null, 204);
    }),
  ];
}

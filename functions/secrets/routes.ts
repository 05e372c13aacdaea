import pLimit from 'p-limit';
import type { SecretReply } from '../../core/engine/replies.ts';
import type { FileKind } from '../../core/engine/task-files.ts';
import { readStrictBody } from '../http/body.ts';
import type { Confinement } from '../http/confinement.ts';
import { findNamed } from '../http/lookup.ts';
import { checkVersion, Filters } from '../http/query.ts';
import { type Call, listRoute, objectRoute, type Route } from '../http/route.ts';
import { subjectOf } from '../http/subject.ts';
import { metaOf } from '../http/views.ts';
import { retrying, type Stored, values } from '../store/store.ts';
import { FileSpec } from './check.ts';
import type { SecretsContext } from './context.ts';
import type { StoredFile } from './records.ts';
import { files } from './records.ts';
import { readValue } from './vault.ts';
import { createFile, relabelFile, removeFile } from './writes.ts';

const FILTERS = ['id', 'name', 'names', 'label'] as const;
const PARALLEL_READS = 8;

/** `/secrets` and `/configs`. */
export function fileRoutes(context: SecretsContext, kind: FileKind, confine: Confinement): Route[] {
  const find = (c: Call<'/:id'>): Promise<Stored<StoredFile>> =>
    findNamed(context.store, kind, files(kind), c.req.param('id'), {
      admitting: { access: c.var, subjectOf: (file) => subjectOf(kind, file) },
    });

  const view = async (file: StoredFile): Promise<SecretReply> => ({
    ...metaOf(file),
    Spec: {
      Name: file.name,
      Labels: file.labels,
      Data: kind === 'config' ? (await readValue(context, file.id)).toString('base64') : undefined,
      Templating: file.isTemplate ? { Name: 'golang' } : undefined,
    },
  });

  return [
    listRoute('GET', `/${kind}s`, `${kind}.read`, (c) => {
      const filters = new Filters(c.req.query('filters'), FILTERS);
      return retrying(context, async () => {
        const matching = values(await context.store.list(files(kind))).filter(
          ({ id, name, labels }) =>
            c.var.sees(subjectOf(kind, { name, labels })) &&
            filters.begins('id', id) &&
            filters.begins('name', name) &&
            filters.equals('names', name) &&
            filters.labelled('label', labels),
        );
        return c.json(await pLimit(PARALLEL_READS).map(matching, view));
      });
    }),
    objectRoute('POST', `/${kind}s/create`, `${kind}.create`, async (c) => {
      const spec = await readStrictBody(c.req, FileSpec);
      c.var.admit(subjectOf(kind, { name: spec.Name ?? '', labels: spec.Labels }));
      await confine.object(c, kind, spec);
      return c.json({ ID: await createFile(context, kind, spec) }, 201);
    }),
    objectRoute('GET', `/${kind}s/:id`, `${kind}.read`, (c) =>
      retrying(context, async () => c.json(await view((await find(c)).value))),
    ),
    objectRoute('POST', `/${kind}s/:id/update`, `${kind}.update`, async (c) => {
      const spec = await readStrictBody(c.req, FileSpec);
      await retrying(context, async () => {
        const stored = await find(c);
        checkVersion(c.req, kind, stored.value);
        await confine.object(c, kind, spec, stored.value);
        await relabelFile(context, stored, spec);
      });
      return c.body(null, 200);
    }),
    objectRoute('DELETE', `/${kind}s/:id`, `${kind}.remove`, async (c) => {
      await retrying(context, async () => removeFile(context, kind, await find(c)));
      return c.body(null, 204);
    }),
  ];
}

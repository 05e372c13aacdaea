import { Acceptance, type AcceptReply, Chunk, type ChunkReply, MAX_CHUNK_BYTES } from '../../core/protocol/requests.ts';
import { readBody } from '../http/body.ts';
import { ApiError } from '../http/errors.ts';
import { agentRoute, type Route } from '../http/route.ts';
import { retrying, type Stored } from '../store/store.ts';
import type { RequestsContext } from './context.ts';
import { deflated, storePacked, unpack } from './packing.ts';
import { chunkKey, type NodeRequest, presenceKey, requestKey } from './records.ts';

/** How many chunks of one reply may wait for the reader. */
const WINDOW = 4;

/** Where nodes accept requests and reply to them. */
export function agentRequestRoutes(context: RequestsContext): Route[] {
  return [
    agentRoute('POST', '/requests/:id{[0-9a-z]{25}}/accept', 'agent.fetch', async (c, nodeId) => {
      const { attempt } = (await readBody(c.req, Acceptance)).value;
      return c.json(await retrying(context, () => accept(context, nodeId, c.req.param('id'), attempt)));
    }),
    agentRoute('POST', '/requests/:id{[0-9a-z]{25}}/chunks', 'agent.report', async (c, nodeId) => {
      const { value } = await readBody(c.req, Chunk);
      return c.json(await takeChunk(context, nodeId, c.req.param('id'), value));
    }),
  ];
}

/** Undefined once no one waits for the reply. */
async function findOpen(
  { auxiliary, clock }: RequestsContext,
  nodeId: string,
  id: string,
): Promise<{ request: Stored<NodeRequest>; validForMs: number } | undefined> {
  const request = await auxiliary.get(requestKey(id));
  if (!request) return undefined;
  if (request.value.nodeId !== nodeId) throw new ApiError(403, `request ${id} was made of another node`);
  const validForMs = ((await auxiliary.get(presenceKey(request.value.inboxId)))?.value ?? 0) - clock.now();
  return validForMs > 0 ? { request, validForMs } : undefined;
}

async function accept(context: RequestsContext, nodeId: string, id: string, attempt: string): Promise<AcceptReply> {
  const open = await findOpen(context, nodeId, id);
  if (!open) return { validForMs: 0 };
  const { request, validForMs } = open;
  const { type, params, sealedParams, deadline, attempt: first } = request.value;
  if (first === undefined) {
    await context.auxiliary.write((commit) => commit.update(request, { ...request.value, attempt }, deadline));
  } else if (first !== attempt) {
    return { validForMs: 0 };
  }
  return { validForMs, request: { type, params: sealedParams ? await unpack(context, id, sealedParams) : params } };
}

async function takeChunk(context: RequestsContext, nodeId: string, id: string, chunk: Chunk): Promise<ChunkReply> {
  const { auxiliary, nudges } = context;
  const { number, content } = chunk;
  if (content && Buffer.byteLength(JSON.stringify(content.items)) > MAX_CHUNK_BYTES) {
    throw new ApiError(413, `a chunk's items may take up ${MAX_CHUNK_BYTES} bytes; send them in several chunks`);
  }
  const open = await findOpen(context, nodeId, id);
  if (!open) return { validForMs: 0, hasRoom: false };
  const { inboxId, deadline, sealedParams } = open.request.value;
  const hasRoom = number < WINDOW || !(await auxiliary.get(chunkKey(inboxId, id, number - WINDOW)));
  if (hasRoom && content) {
    const write = (packed: string): Promise<unknown> =>
      auxiliary.write((commit) =>
        commit.overwrite(chunkKey(inboxId, id, number), { requestId: id, number, packed }, deadline),
      );
    // A reader of the first release, which may outlive an upgrade, can unseal nothing.
    await (sealedParams ? storePacked(context, id, content, write) : write(deflated(content).toString('base64')));
    nudges.get(inboxId)?.();
  }
  return { validForMs: open.validForMs, hasRoom };
}

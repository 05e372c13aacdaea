import {
  MAX_PUSHED_IMAGES,
  PUSH_API,
  PUSH_TUNNEL,
  type PushParams,
  PushRequest,
} from '../../core/protocol/tunnel/push.ts';
import { unique } from '../../core/util/collections.ts';
import { readStrictBody } from '../http/body.ts';
import { badRequest } from '../http/errors.ts';
import { type Route, route } from '../http/route.ts';
import { changeNode } from '../nodes/node-changes.ts';
import { withPush } from '../nodes/pushes.ts';
import type { Node } from '../nodes/records.ts';
import { openTunnel } from '../requests/tunnels/open.ts';
import type { TunnelsContext } from '../requests/tunnels/tunnels.ts';
import { runsOn } from '../scheduler/filters.ts';

export function pushRoutes(context: TunnelsContext): Route[] {
  return [
    route('POST', PUSH_API, 'image.push', async (c) => {
      const { Node: nodeId, ...params } = await readStrictBody(c.req, PushRequest);
      await changeNode(context, nodeId, (node) => noting(node, params, context.clock.now()));
      return c.json(await openTunnel(context, c, { nodeId, kind: PUSH_TUNNEL, params }));
    }),
  ];
}

function noting(node: Node, { Name: name, Image: image }: PushParams, at: number): Node {
  if (!image) return { ...node, pushes: node.pushes?.filter((push) => push.name !== name) };
  const { Hostname, Platform: own } = node.description;
  if (!runsOn(image.Platform, own)) {
    const { OS, Architecture } = image.Platform;
    throw badRequest(
      `the image is for ${OS}/${Architecture}, and node ${Hostname} is ${own.OS}/${own.Architecture}; build it with --platform`,
    );
  }
  const pushes = withPush(node, { name, fingerprint: image.Fingerprint, at });
  if (unique(pushes.map((push) => push.name)).length > MAX_PUSHED_IMAGES) {
    throw badRequest(`a node may have ${MAX_PUSHED_IMAGES} pushed images; drop some with \`starling push --forget\``);
  }
  return { ...node, pushes };
}

import { TunnelParams, tunnelRequest } from '../../core/protocol/tunnel/messages.ts';
import { TunnelStream } from '../../core/protocol/tunnel/stream.ts';
import { messageOf } from '../../core/util/log.ts';
import type { Handler, Module, NodeContext, TunnelHandler } from '../contracts/module.ts';
import { sharedAbort } from '../runtime/waiting.ts';
import { type TunnelLink, wireFor } from './wire.ts';

const MAX_OPEN_TUNNELS = 256;

/** Opens this node's end of the tunnels of every module. Each kind is a kind of request, and is advertised as one. */
export function tunnelsModule(node: NodeContext, link: TunnelLink): Module {
  const { sessionScope } = node;
  const { clock, log } = sessionScope;
  const open = new Set<TunnelStream>();
  sessionScope.signal.addEventListener('abort', () => {
    for (const stream of open) stream.destroy(new Error('its agent has stopped'));
  });

  async function run(stream: TunnelStream, handler: TunnelHandler, params: unknown): Promise<void> {
    const ended = sharedAbort();
    open.add(stream);
    stream.on('error', (error) => log.debug({ reason: messageOf(error) }, 'a tunnel ended early'));
    stream.once('close', () => {
      open.delete(stream);
      ended.abort(new Error('the tunnel has ended'));
    });
    try {
      sessionScope.signal.throwIfAborted();
      if (open.size > MAX_OPEN_TUNNELS) throw new Error(`it has ${MAX_OPEN_TUNNELS} tunnels open, which is the limit`);
      await handler(params, stream, { ...sessionScope, signal: ended.signal });
      stream.end().resume();
    } catch (error) {
      stream.destroy(new Error(messageOf(error)));
    }
  }

  /** The request ends as the tunnel begins, which then lasts as long as its two ends do. */
  const requestFor =
    (handler: TunnelHandler): Handler =>
    async (json) => {
      const { ticket, params } = TunnelParams.parse(json);
      const wire = await wireFor(sessionScope, link, ticket).catch((error) => {
        log.warn({ reason: messageOf(error) }, 'cannot open a tunnel');
        throw error;
      });
      void run(new TunnelStream(wire, clock, 'the client'), handler, params);
    };

  return {
    get requests() {
      const kinds = node.modules().flatMap(({ tunnels = {} }) => Object.entries(tunnels));
      return Object.fromEntries(kinds.map(([kind, handler]) => [tunnelRequest(kind), requestFor(handler)]));
    },
  };
}

import { Client, credentials, Metadata, type ServiceError, status } from '@grpc/grpc-js';
import { CSI_TIMEOUT_MS } from '../../../core/protocol/volumes.ts';
import { PluginRefusal } from './plugin.ts';
import { type MethodName, methodNamed } from './protocol.ts';

/** After any other code, the plugin may have done part of the work, or may still be at it. */
const REFUSALS = new Set([
  status.INVALID_ARGUMENT,
  status.NOT_FOUND,
  status.PERMISSION_DENIED,
  status.RESOURCE_EXHAUSTED,
  status.FAILED_PRECONDITION,
  status.OUT_OF_RANGE,
  status.UNIMPLEMENTED,
  status.UNAUTHENTICATED,
]);

/** One call, on a connection of its own. Calls are few, and so a plugin that has restarted needs no reconnecting. */
export function callPlugin(socket: string, name: MethodName, request: object, signal: AbortSignal): Promise<unknown> {
  signal.throwIfAborted();
  const { path, requestSerialize, responseDeserialize } = methodNamed(name);
  const client = new Client(`unix:${socket}`, credentials.createInsecure(), {
    // A path is no valid authority, and some servers refuse it as one.
    'grpc.default_authority': 'localhost',
    'grpc.use_local_subchannel_pool': 1,
    'grpc.enable_http_proxy': 0,
    'grpc.enable_channelz': 0,
  });
  return new Promise((resolve, reject) => {
    const options = { deadline: Date.now() + CSI_TIMEOUT_MS };
    const cancel = (): void => call.cancel();
    const finish = (error: ServiceError | null, reply?: object): void => {
      signal.removeEventListener('abort', cancel);
      client.close();
      if (error) reject(explain(error, socket, name));
      else resolve(reply);
    };
    const call = client.makeUnaryRequest(
      path,
      requestSerialize,
      responseDeserialize,
      request,
      new Metadata(),
      options,
      finish,
    );
    signal.addEventListener('abort', cancel, { once: true });
  });
}

/** For `catch`: turns this answer into `undefined`. */
export function tolerate(code: keyof typeof status): (error: unknown) => undefined {
  return (error) => {
    const cause = error instanceof Error ? error.cause : undefined;
    if (!(cause instanceof Error && 'code' in cause && cause.code === status[code])) throw error;
  };
}

function explain(cause: ServiceError, socket: string, name: MethodName): Error {
  const { code, details } = cause;
  // The library's own words for these differ each time, and every new message is a write to the cluster's state.
  if (code === status.DEADLINE_EXCEEDED) return new Error(`no answer within ${CSI_TIMEOUT_MS / 1000} s`, { cause });
  if (code === status.UNAVAILABLE && details.startsWith('No connection established')) {
    const reason = /\bE[A-Z]{3,}\b/.exec(details)?.[0] ?? 'no connection';
    return new Error(`cannot connect to unix://${socket} (${reason})`, { cause });
  }
  // A name that is taken is another's volume, whereas an attachment that exists may well be ours.
  const isRefusal = REFUSALS.has(code) || (code === status.ALREADY_EXISTS && name === 'Controller/CreateVolume');
  return new (isRefusal ? PluginRefusal : Error)(`${details} (${status[code]})`, { cause });
}

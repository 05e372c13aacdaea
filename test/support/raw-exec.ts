import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { openSocket, UPGRADE_HEADERS } from '../../platform/http-client.ts';

/** The calls that `docker exec` makes, on a socket, for a test that must be the terminal itself. */
export function socketCall(socket: string) {
  const open = (path: string, body: object, headers = {}) =>
    openSocket(socket, path, {
      method: 'POST',
      headers: { 'content-type': 'application/json', ...headers },
      body: JSON.stringify(body),
    });
  const post = async (path: string, body = {}) => JSON.parse((await text(await open(path, body))).trim() || '{}');

  async function exec(container: string, Cmd: string[], { Tty = false } = {}) {
    const wanted = { Cmd, Tty, AttachStdin: true, AttachStdout: true, AttachStderr: true };
    const { Id: id, message } = await post(`/containers/${container}/exec`, wanted);
    if (!id) throw new Error(message);
    const response = await open(`/exec/${id}/start`, { Tty }, UPGRADE_HEADERS);
    if (response.statusCode !== 101) throw new Error(await text(response));
    const stream = response.socket;
    let unread = '';
    stream.on('data', (bytes) => {
      unread += bytes;
    });
    /** Takes the output up to these words. */
    async function waitFor(words: string) {
      while (!unread.includes(words)) await once(stream, 'data', { signal: AbortSignal.timeout(60_000) });
      unread = unread.slice(unread.indexOf(words) + words.length);
    }
    return { id, stream, waitFor };
  }
  return { post, exec };
}

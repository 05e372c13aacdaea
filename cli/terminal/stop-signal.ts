import { once } from 'node:events';

/** Under `npm start` one Ctrl-C arrives twice: from the terminal, and passed on by the parent. */
const ECHO_MS = 1000;

/** Aborts when the process is asked to stop. Asking again later ends it at once. */
export function stopSignal(): AbortSignal {
  const controller = new AbortController();
  let askedAt = 0;
  const onSignal = (): void => {
    askedAt ||= Date.now();
    if (Date.now() - askedAt > ECHO_MS) process.exit(130);
    controller.abort();
  };
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(name, onSignal);
  // After a hang-up there is no terminal to write to, and the shutdown must still finish.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => undefined);
  return controller.signal;
}

export async function aborted(signal: AbortSignal): Promise<void> {
  if (!signal.aborted) await once(signal, 'abort');
}

import { z } from 'zod';
import { LINKS_PATH, type SignInLink } from '../../core/protocol/dashboard.ts';
import { formatAddress, isEveryAddress } from '../../infra/local/addresses.ts';
import { type Cluster, call } from './cluster.ts';
import { listenerOf } from './listener.ts';

const Reply: z.ZodType<SignInLink> = z.object({
  // It goes to a terminal and to a browser.
  Path: z.string().regex(/^\/ui\/#[\w=-]+$/),
  ExpiresInSeconds: z.number(),
  Fingerprint: z
    .string()
    .regex(/^[0-9A-F:]+$/)
    .optional(),
});

export interface Link {
  url: string;
  minutes: number;
  /** Present if a browser will warn of the certificate. */
  fingerprint: string | undefined;
}

export async function signInLink(cluster: Cluster): Promise<Link> {
  const { Path, ExpiresInSeconds, Fingerprint } = await call(cluster, { method: 'POST', path: LINKS_PATH }, Reply);
  const minutes = Math.floor(ExpiresInSeconds / 60);
  return { url: (await originOf(cluster)) + Path, minutes, fingerprint: Fingerprint };
}

export const certificateAdvice = (fingerprint: string): string =>
  "The browser will warn you, because the cluster's own authority issued the certificate.\n" +
  `Go on if the certificate's SHA-256 fingerprint is\n${fingerprint}`;

async function originOf(cluster: Cluster): Promise<string> {
  if (cluster.kind === 'remote') return cluster.server;
  const { host, port, publicHost } = await listenerOf(cluster);
  return `https://${formatAddress({ host: publicHost ?? (isEveryAddress(host) ? '127.0.0.1' : host), port })}`;
}

import { existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { z } from 'zod';
import { sleep, systemClock } from '../../core/util/clock.ts';
import { HttpClient } from '../../platform/http-client.ts';
import { type Cluster, call, Refusal } from '../client/cluster.ts';
import { CONTAINER_PORT, provideWebServer, type WebServer } from './example-image.ts';

const NAME = 'example';
const FIRST_PORT = 8080;
const PORTS_TO_TRY = 100;
const PATIENCE_MS = 60_000;
const SECOND_NS = 1e9;

const Ports = z.array(z.object({ PublishedPort: z.number().optional() }));
const Service = z.object({ Spec: z.object({ EndpointSpec: z.object({ Ports: Ports.optional() }).optional() }) });

interface Setting {
  cluster: Cluster;
  dataDir: string;
  engineSocket: string;
  signal: AbortSignal;
  say(line: string): void;
}

/** Deploys the example once in a cluster's life, so that it stays removed. Gives its URL once it answers. */
export async function runExample({
  cluster,
  dataDir,
  engineSocket,
  signal,
  say,
}: Setting): Promise<string | undefined> {
  const marker = join(dataDir, 'example-deployed');
  if (!existsSync(marker) && !(await inspect(cluster))) {
    const webServer = await provideWebServer(engineSocket, say);
    const body = specOf(webServer, await freePort());
    await call(cluster, { method: 'POST', path: '/services/create', body }, z.unknown());
  }
  await writeFile(marker, '');

  const port = (await inspect(cluster))?.Spec.EndpointSpec?.Ports?.[0]?.PublishedPort;
  if (!port) return undefined;
  const url = `http://127.0.0.1:${port}`;
  const deadline = systemClock.now() + PATIENCE_MS;
  while (!signal.aborted && !(await answers(url))) {
    if (systemClock.now() > deadline) throw new Error(`${url} does not answer. See "docker service ps ${NAME}".`);
    await sleep(systemClock, 100, signal);
  }
  return url;
}

function specOf(webServer: WebServer, port: number): object {
  return {
    Name: NAME,
    TaskTemplate: { ContainerSpec: { ...webServer, Init: true }, RestartPolicy: { Delay: SECOND_NS } },
    Mode: { Replicated: { Replicas: 1 } },
    EndpointSpec: {
      Ports: [{ Protocol: 'tcp', TargetPort: CONTAINER_PORT, PublishedPort: port, PublishMode: 'host' }],
    },
  };
}

async function inspect(cluster: Cluster): Promise<z.infer<typeof Service> | undefined> {
  try {
    return await call(cluster, { path: `/services/${NAME}` }, Service);
  } catch (error) {
    if (error instanceof Refusal && error.status === 404) return undefined;
    throw error;
  }
}

async function freePort(): Promise<number> {
  for (let port = FIRST_PORT; port < FIRST_PORT + PORTS_TO_TRY; port++) {
    const free = await new Promise<boolean>((answer) => {
      const server = createServer().on('error', () => answer(false));
      server.listen(port, () => server.close(() => answer(true)));
    });
    if (free) return port;
  }
  throw new Error(`No port from ${FIRST_PORT} to ${FIRST_PORT + PORTS_TO_TRY - 1} is free.`);
}

function answers(url: string): Promise<boolean> {
  const client = new HttpClient(new URL(url));
  return client
    .open('/', { method: 'HEAD', signal: AbortSignal.timeout(2000) })
    .then(
      () => true,
      () => false,
    )
    .finally(() => client.close());
}

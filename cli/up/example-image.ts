import { spawn } from 'node:child_process';
import { once } from 'node:events';
import Docker from 'dockerode';
import { findProgram, outputOf } from '../../infra/local/programs.ts';

const PUBLIC_IMAGE = 'busybox:1.37';
/** Under a reserved name, so that no stranger's image can ever be pulled in its place. */
const LOCAL_IMAGE = 'starling.invalid/example';
const PULL_TIMEOUT_MS = 30_000;
const GREETING = 'Hello from Starling, task';

export const CONTAINER_PORT = 80;

/** The part of a ContainerSpec that makes the web server. */
export interface WebServer {
  Image: string;
  Command: string[];
}

/** From the registry, or else made from a program on this machine. */
export async function provideWebServer(engineSocket: string, say: (line: string) => void): Promise<WebServer> {
  const docker = new Docker({ socketPath: engineSocket });
  if ((await isPresent(docker)) || (await pull(docker)))
    return { Image: PUBLIC_IMAGE, Command: withBusybox('/bin/busybox') };
  if (process.platform !== 'linux') throw new Error(`${PUBLIC_IMAGE} could not be pulled. Check Docker's network.`);

  const busybox = findProgram('busybox');
  const canServe = busybox !== undefined && /^httpd$/m.test(await outputOf(busybox, ['--list']));
  const program = canServe ? busybox : process.execPath;
  say(`No registry is in reach, so the example's image is made from ${program}.`);
  await importProgram(docker, program);
  return { Image: LOCAL_IMAGE, Command: canServe ? withBusybox(program) : withNode(program) };
}

function withBusybox(busybox: string): string[] {
  const page = `"$0" mkdir -p /www && echo "${GREETING} $("$0" hostname)." > /www/index.html`;
  return [busybox, 'sh', '-c', `${page} && exec "$0" httpd -f -v -p ${CONTAINER_PORT} -h /www`, busybox];
}

function withNode(node: string): string[] {
  const page = `'${GREETING} ' + os.hostname() + '.\\n'`;
  return [node, '-e', `http.createServer((_, reply) => reply.end(${page})).listen(${CONTAINER_PORT})`];
}

function isPresent(docker: Docker): Promise<boolean> {
  return docker
    .getImage(PUBLIC_IMAGE)
    .inspect()
    .then(
      () => true,
      () => false,
    );
}

async function pull(docker: Docker): Promise<boolean> {
  try {
    const progress = await docker.pull(PUBLIC_IMAGE, { abortSignal: AbortSignal.timeout(PULL_TIMEOUT_MS) });
    await finished(docker, progress);
    return true;
  } catch {
    return false;
  }
}

/** Makes an image that holds the program and the libraries that it loads, at the paths they have here. */
async function importProgram(docker: Docker, program: string): Promise<void> {
  const libraries = (await outputOf('ldd', [program])).match(/\/\S+(?= \(0x)/g) ?? [];
  const files = [program, ...libraries].map((path) => `.${path}`);
  const tar = spawn('tar', ['-chf', '-', '-C', '/', ...files], { stdio: ['ignore', 'pipe', 'inherit'] });
  const packed = once(tar, 'exit').then(([code]) => {
    if (code !== 0) throw new Error(`tar could not pack ${program}.`);
  });
  const imported = docker.importImage(tar.stdout, { repo: LOCAL_IMAGE }).then((progress) => finished(docker, progress));
  await Promise.all([packed, imported]).finally(() => tar.kill());
}

/** The engine reports a late failure inside a reply that began with 200. */
function finished(docker: Docker, progress: NodeJS.ReadableStream): Promise<void> {
  return new Promise((resolve, reject) => {
    docker.modem.followProgress(progress, (error, events: { error?: string }[]) => {
      const failure = error?.message ?? events.find((event) => event.error)?.error;
      if (failure === undefined) resolve();
      else reject(new Error(failure));
    });
  });
}

import { ROOT } from './built.ts';
import type { Host } from './host.ts';
import type { Process } from './process.ts';

/** Scripts end with their input, so with the test at the latest, whichever namespace they are in. */
const UNTIL_INPUT_ENDS = "process.stdin.resume().on('end', () => process.exit());";

function node(script: string, ...args: (string | number)[]): string[] {
  return [process.execPath, '--input-type=module', '--eval', script, ...args.map(String)];
}

const GET = `
  import http from 'node:http';
  import { text } from 'node:stream/consumers';
  const get = (url) => new Promise((resolve, reject) => {
    const request = http.get(url, { agent: false, timeout: 15_000 }, (reply) => text(reply).then(resolve, reject));
    request.on('error', reject).on('timeout', () => request.destroy(new Error('timeout')));
  }).then((body) => body.trim(), (error) => 'failed: ' + (error.code ?? error.message));`;

/** Each body, or `failed: ` and why, with a new connection for each. */
export async function httpGet(host: Host, urls: string[]): Promise<string[]> {
  const script = `${GET} for (const url of process.argv.slice(1)) console.log(await get(url));`;
  return (await host.run(node(script, ...urls))).split('\n');
}

/** Asks each URL over and over, and prints a line for each as `httpGet` does. With a `pid`, it asks from that container. */
export function httpLoad(host: Host, urls: string[], pid?: string): Process {
  const script = `${GET} ${UNTIL_INPUT_ENDS}
    // A request that hangs is still counted.
    let isStopped = false;
    process.on('SIGTERM', () => { isStopped = true; });
    await Promise.all(process.argv.slice(1).map(async (url) => {
      for (; !isStopped; await new Promise((resolve) => setTimeout(resolve, 25))) console.log(await get(url));
    }));
    process.stdin.destroy();`;
  return host.spawn([...(pid ? ['nsenter', `--target=${pid}`, '--net'] : []), ...node(script, ...urls)], {
    holdInput: true,
  });
}

/** Busybox has no UDP server, so this one joins the network of the container with this process ID. */
export async function serveUdp(host: Host, pid: string, port: number, reply: string): Promise<void> {
  const script = `import { createSocket } from 'node:dgram'; ${UNTIL_INPUT_ENDS}
    const socket = createSocket('udp4', (_, from) => socket.send(process.argv[2], from.port, from.address));
    socket.bind(Number(process.argv[1]), () => console.log('ready'));`;
  const command = ['nsenter', `--target=${pid}`, '--net', ...node(script, port, reply)];
  await host.spawn(command, { holdInput: true }).waitFor(/ready/);
}

/** Keeps sending to each address, all of one family, from one port, and prints `address reply` for each reply. */
export function udpFlows(host: Host, addresses: string[], port: number): Process {
  const script = `import { createSocket } from 'node:dgram'; ${UNTIL_INPUT_ENDS}
    const [port, ...addresses] = process.argv.slice(1);
    const socket = createSocket(addresses[0].includes(':') ? 'udp6' : 'udp4', (reply, from) => console.log(from.address, String(reply)));
    setInterval(() => addresses.forEach((address) => socket.send('?', Number(port), address)), 100);`;
  return host.spawn(node(script, port, ...addresses), { holdInput: true });
}

/**
 * Looks a name up every 50 ms through the engine's resolver, in the network of the container with this process ID. It
 * never asks twice, and prints a line for each lookup: the addresses, or `failed: ` and why.
 */
export function dnsLoad(host: Host, pid: string, name: string): Process {
  const script = `import { Resolver } from 'node:dns/promises'; ${UNTIL_INPUT_ENDS}
    setInterval(() => {
      const resolver = new Resolver({ tries: 1, timeout: 3000 });
      resolver.setServers(['127.0.0.11']);
      resolver.resolve4(process.argv[1]).then(String, (error) => 'failed: ' + error.code).then(console.log);
    }, 50);`;
  return host.spawn(['nsenter', `--target=${pid}`, '--net', ...node(script, name)], { holdInput: true });
}

/** A resolver on port 53 of this address, for which every name under `.test` is at `answer`, and no other exists. */
export async function serveDns(host: Host, address: string, answer: string): Promise<void> {
  const script = `import { createSocket } from 'node:dgram'; import dns from 'dns-packet'; ${UNTIL_INPUT_ENDS}
    const socket = createSocket('udp4', (message, from) => {
      const { id, questions: [question] } = dns.decode(message);
      const exists = question.name.endsWith('.test');
      const answers = exists && question.type === 'A' ? [{ ...question, data: process.argv[2] }] : [];
      const flags = dns.RECURSION_AVAILABLE | (exists ? 0 : 3);
      socket.send(dns.encode({ type: 'response', id, flags, questions: [question], answers }), from.port, from.address);
    });
    socket.bind(53, process.argv[1], () => console.log('ready'));`;
  await host.spawn(node(script, address, answer), { holdInput: true, cwd: ROOT }).waitFor(/ready/);
}

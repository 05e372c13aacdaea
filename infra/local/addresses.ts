import { isIP, isIPv6 } from 'node:net';
import { hostname, type NetworkInterfaceInfo, networkInterfaces } from 'node:os';
import ipaddr from 'ipaddr.js';
import { isLoopback } from '../../platform/hosts.ts';

export interface ListenAddress {
  host: string;
  port: number;
}

/** `GET /starling/listener`, on the server's socket only. */
export interface Listener extends ListenAddress {
  /** Absent when no other host can reach the server. */
  publicHost?: string;
}

export interface Machine {
  hostname: string;
  interfaces: Record<string, Pick<NetworkInterfaceInfo, 'address'>[] | undefined>;
}

export function thisMachine(): Machine {
  return { hostname: hostname(), interfaces: networkInterfaces() };
}

const HOST_NAME = /^(?=.{1,253}$)[\w-]{1,63}(\.[\w-]{1,63})*$/;
/** Devices that lead to this machine's containers and virtual machines, not to other hosts. */
const INWARD_DEVICE = /^(docker|br-|veth|virbr|cni|podman)/;

export function isHost(text: string): boolean {
  return isIP(text) ? !text.includes('%') : HOST_NAME.test(text);
}

/** `HOST:PORT`, `[IPV6]:PORT`, or `:PORT` for every IPv4 address. */
export function parseListenAddress(text: string): ListenAddress | undefined {
  const [, bracketed, plain, port] = /^(?:\[(.+)\]|([^:]*)):(\d{1,5})$/.exec(text) ?? [];
  const host = bracketed ?? (plain || '0.0.0.0');
  return port !== undefined && Number(port) <= 65535 && isHost(host) ? { host, port: Number(port) } : undefined;
}

export function formatAddress({ host, port }: ListenAddress): string {
  return `${isIPv6(host) ? `[${host}]` : host}:${port}`;
}

export function isEveryAddress(host: string): boolean {
  return isIP(host) !== 0 && ipaddr.parse(host).range() === 'unspecified';
}

/** Every name by which a client may know this server. */
export function certificateNames(listenHost: string, advertised: string[], machine: Machine): string[] {
  const addresses = Object.values(machine.interfaces).flatMap((infos = []) => infos.map(({ address }) => address));
  const names = [...advertised, 'localhost', '127.0.0.1', '::1', machine.hostname, listenHost, ...addresses];
  return [...new Set(names.filter((name) => isHost(name) && !isEveryAddress(name)))];
}

/** The best guess at where another host finds this server, or undefined if none can. */
export function publicHost(listenHost: string, advertised: string[], machine: Machine): string | undefined {
  if (isLoopback(listenHost)) return undefined;
  if (advertised.length > 0) return advertised[0];
  if (!isEveryAddress(listenHost)) return listenHost;
  const outward = Object.entries(machine.interfaces)
    .filter(([device]) => !INWARD_DEVICE.test(device))
    .flatMap(([, infos = []]) => infos.map(({ address }) => address))
    .filter((address) => !['loopback', 'linkLocal'].includes(ipaddr.parse(address).range()));
  return outward.find((address) => !isIPv6(address)) ?? (isIPv6(listenHost) ? outward[0] : undefined);
}

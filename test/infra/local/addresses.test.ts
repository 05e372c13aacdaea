import { expect, test } from 'vitest';
import { certificateNames, parseListenAddress, publicHost } from '../../../infra/local/addresses.ts';

const machine = {
  hostname: 'box',
  interfaces: {
    lo: [{ address: '127.0.0.1' }, { address: '::1' }],
    docker0: [{ address: '172.17.0.1' }],
    eth0: [{ address: 'fe80::1' }, { address: 'fd00::7' }, { address: '10.0.0.7' }],
  },
};

test.each([
  ['0.0.0.0:2378', { host: '0.0.0.0', port: 2378 }],
  [':443', { host: '0.0.0.0', port: 443 }],
  ['[::1]:0', { host: '::1', port: 0 }],
  ['box.example:80', { host: 'box.example', port: 80 }],
  ...['', '2378', 'box', 'box:', 'box:65536', '::1:80', 'https://box:80', 'a b:80'].map((text) => [text, undefined]),
] as [string, object | undefined][])('--listen "%s"', (text, address) => {
  expect(parseListenAddress(text)).toEqual(address);
});

test.each([
  ['127.0.0.1', ['box.example'], undefined],
  ['localhost', [], undefined],
  ['0.0.0.0', [], '10.0.0.7'],
  ['::', [], '10.0.0.7'],
  ['0.0.0.0', ['box.example', 'other.example'], 'box.example'],
  ['172.17.0.1', [], '172.17.0.1'],
])('a server on %s that advertises %j is found at %s', (listenHost, advertised, expected) => {
  expect(publicHost(listenHost, advertised, machine)).toBe(expected);
});

test('an IPv6 address is offered only by a server that listens on IPv6', () => {
  const modern = { hostname: 'box', interfaces: { eth0: [{ address: 'fe80::1' }, { address: 'fd00::7' }] } };
  expect([publicHost('::', [], modern), publicHost('0.0.0.0', [], modern)]).toEqual(['fd00::7', undefined]);
});

test('the certificate names each address once, and nothing that a certificate cannot hold', () => {
  expect(certificateNames('0.0.0.0', ['box.example'], { ...machine, hostname: 'Büro PC' })).toEqual([
    ...['box.example', 'localhost', '127.0.0.1', '::1'],
    ...['172.17.0.1', 'fe80::1', 'fd00::7', '10.0.0.7'],
  ]);
});

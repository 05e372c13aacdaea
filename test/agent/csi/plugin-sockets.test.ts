import { describe, expect, test } from 'vitest';
import { enabledCsiPlugins, givenPlugins, managedAddress, readPluginFlags } from '../../../agent/csi/plugin-sockets.ts';

describe('finding plugins', () => {
  const given = (...flags: string[]) =>
    givenPlugins(readPluginFlags(flags), '/mnt').map(({ name, socket }) => `${name} ${socket}`);

  test('a flag or a variable names one or several', () => {
    expect(given('a=unix:///x,y=1.sock, acme/b:2=unix:///b.sock\r\n', '', 'c=unix:///c')).toEqual([
      'a /x,y=1.sock',
      'acme/b:2 /b.sock',
      'c /c',
    ]);
  });

  test.each([
    ['unix:///a.sock', 'must be NAME=unix://SOCKET'],
    ['=unix:///a.sock', 'cannot name a CSI plugin'],
    ['a=/a.sock', 'needs a socket with an absolute path'],
    ['a=unix://a.sock', 'needs a socket with an absolute path'],
    [`a=unix:///${'x'.repeat(107)}`, 'at most 107 bytes'],
    ['a=unix:///a,a=unix:///b', 'names "a" twice'],
  ])('%s is refused', (flag, message) => {
    expect(() => given(flag)).toThrow(message);
  });

  test('managed ones are those that are enabled and speak CSI', () => {
    const plugin = (Id: string, Enabled: boolean, type: string, PropagatedMount = '') => ({
      Id,
      Name: `${Id}:latest`,
      Enabled,
      Config: { PropagatedMount, Interface: { Socket: 'csi.sock', Types: [`docker.${type}/1.0`] } },
    });
    const reply = [
      plugin('a', true, 'csinode', '/data'),
      plugin('b', true, 'csicontroller'),
      plugin('c', false, 'csinode'),
      plugin('d', true, 'volumedriver'),
    ];
    expect(enabledCsiPlugins(reply).map((each) => managedAddress(each, '/engine'))).toEqual([
      {
        name: 'a:latest',
        socket: '/run/docker/plugins/a/csi.sock',
        root: { onHost: '/engine/plugins/a/propagated-mount', inPlugin: '/data' },
      },
      { name: 'b:latest', socket: '/run/docker/plugins/b/csi.sock', root: undefined },
    ]);
  });
});

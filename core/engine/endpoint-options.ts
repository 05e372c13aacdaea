// The `DriverOpts` of a service's place on a network. Swarm's overlay driver has none, and the engine reads these two.

export const SYSCTLS_OPTION = 'com.docker.network.endpoint.sysctls';
export const IFNAME_OPTION = 'com.docker.network.endpoint.ifname';

/** The CLI turns the placeholder into lower case. */
const SYSCTL = /^net\.(ipv4|ipv6|mpls)\.(\w+)\.(?:IFNAME|ifname)\.([\w-]+)=(.+)$/;
/** The kernel's limit, and the characters that mean nothing to it or in a path. */
const INTERFACE_NAME = /^\w[\w.-]{0,14}$/;

type Options = Record<string, string>;

function sysctlEntries(options: Options): string[] {
  return options[SYSCTLS_OPTION] ? options[SYSCTLS_OPTION].split(',') : [];
}

/** Those that ask something of the engine. */
export function effectiveOptions(options: Options = {}): Options {
  return Object.fromEntries(
    Object.entries(options).filter(([key, value]) => value && (key === SYSCTLS_OPTION || key === IFNAME_OPTION)),
  );
}

/** The sysctls as they are named for this interface. */
export function sysctlsFor(device: string, options: Options): [string, string][] {
  return sysctlEntries(options).flatMap((entry): [string, string][] => {
    const [, family, group, name, value] = SYSCTL.exec(entry) ?? [];
    return value === undefined ? [] : [[`net.${family}.${group}.${device}.${name}`, value]];
  });
}

export function faultOfOptions(options: Options): string | undefined {
  const bad = sysctlEntries(options).find((entry) => !SYSCTL.test(entry));
  if (bad !== undefined) {
    return `'${bad}' in ${SYSCTLS_OPTION} is not an interface's sysctl; write net.X.Y.IFNAME.Z=VALUE, with the word IFNAME, where X is ipv4, ipv6 or mpls`;
  }
  const name = options[IFNAME_OPTION];
  if (!name || (INTERFACE_NAME.test(name) && !['lo', 'all', 'default'].includes(name))) return undefined;
  return `'${name}' in ${IFNAME_OPTION} cannot name an interface; use up to 15 letters, digits, -, _ and dots, other than lo, all and default`;
}

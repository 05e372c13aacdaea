import { unique } from '../util/collections.ts';

export const ALL = 'ALL';
/** In `allow_caps`, stands for Docker's defaults. */
export const DEFAULT = 'DEFAULT';

/** What Docker grants to a container that asks for nothing. */
export const DEFAULT_CAPABILITIES = `AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW
  SETFCAP SETGID SETPCAP SETUID SYS_CHROOT`.split(/\s+/);

export const CAPABILITIES = DEFAULT_CAPABILITIES.concat(
  `AUDIT_CONTROL AUDIT_READ BLOCK_SUSPEND BPF CHECKPOINT_RESTORE DAC_READ_SEARCH IPC_LOCK IPC_OWNER LEASE
  LINUX_IMMUTABLE MAC_ADMIN MAC_OVERRIDE NET_ADMIN NET_BROADCAST PERFMON SYSLOG SYS_ADMIN SYS_BOOT SYS_MODULE SYS_NICE
  SYS_PACCT SYS_PTRACE SYS_RAWIO SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG WAKE_ALARM`.split(/\s+/),
);

export function capabilityName(spelling: string): string {
  return spelling.trim().toUpperCase().replace(/^CAP_/, '');
}

/** What a container keeps of Docker's defaults. Only the exact word drops them all, as for the engine. */
export function defaultsKept(dropped: string[]): string[] {
  if (dropped.some((name) => name.toUpperCase() === ALL)) return [];
  const names = unique(dropped.map(capabilityName));
  return DEFAULT_CAPABILITIES.filter((name) => !names.includes(name));
}

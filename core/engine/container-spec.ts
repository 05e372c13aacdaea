import { z } from 'zod';
import { caseless, count, Driver, flag, integer, nanoseconds, struct, text, textMap, texts } from './scalars.ts';

// Enumerations are plain text here and checked by the API, so that an older agent can read a newer spec.

export const Mount = struct({
  Type: caseless,
  Source: text,
  Target: text,
  ReadOnly: flag,
  Consistency: text,
  BindOptions: struct({
    Propagation: caseless,
    NonRecursive: flag,
    CreateMountpoint: flag,
    ReadOnlyNonRecursive: flag,
    ReadOnlyForceRecursive: flag,
  }),
  VolumeOptions: struct({ NoCopy: flag, Labels: textMap, Subpath: text, DriverConfig: Driver }),
  ImageOptions: struct({ Subpath: text }),
  TmpfsOptions: struct({ SizeBytes: count, Mode: count, Options: z.array(texts) }),
  ClusterOptions: struct({}),
});
export type Mount = z.infer<typeof Mount>;

export const FileTarget = struct({ Name: text, UID: text, GID: text, Mode: count });
export type FileTarget = z.infer<typeof FileTarget>;

const Privileges = struct({
  CredentialSpec: struct({ Config: text, File: text, Registry: text }),
  SELinuxContext: struct({ Disable: flag, User: text, Role: text, Type: text, Level: text }),
  Seccomp: struct({ Mode: text, Profile: z.base64() }),
  AppArmor: struct({ Mode: text }),
  NoNewPrivileges: flag,
});

const Healthcheck = struct({
  Test: texts,
  Interval: nanoseconds,
  Timeout: nanoseconds,
  StartPeriod: nanoseconds,
  StartInterval: nanoseconds,
  Retries: count,
});

export const ContainerSpec = struct({
  Image: text,
  Labels: textMap,
  Command: texts,
  Args: texts,
  Hostname: text,
  Env: texts,
  Dir: text,
  User: text,
  Groups: texts,
  Privileges,
  Init: flag,
  StopSignal: text,
  TTY: flag,
  OpenStdin: flag,
  ReadOnly: flag,
  Mounts: z.array(Mount),
  StopGracePeriod: nanoseconds,
  Healthcheck,
  Hosts: texts,
  DNSConfig: struct({ Nameservers: texts, Search: texts, Options: texts }),
  Secrets: z.array(struct({ File: FileTarget, SecretID: text, SecretName: text })),
  Configs: z.array(struct({ File: FileTarget, Runtime: struct({}), ConfigID: text, ConfigName: text })),
  Isolation: caseless,
  Sysctls: textMap,
  CapabilityAdd: texts,
  CapabilityDrop: texts,
  Ulimits: z.array(struct({ Name: text, Soft: integer, Hard: integer })),
  OomScoreAdj: integer,
});
export type ContainerSpec = z.infer<typeof ContainerSpec>;

import { z } from 'zod';
import { ALL, CAPABILITIES, capabilityName, DEFAULT, DEFAULT_CAPABILITIES } from '../../core/driver/capabilities.ts';
import { DEFAULT_POLICY } from '../../core/driver/policy.ts';
import {
  anyText,
  block,
  choice,
  duration,
  listOf,
  mapOf,
  matching,
  nearest,
  scalar,
  shown,
  yesOrNo,
} from '../../core/driver/values.ts';
import type { NodePolicy } from '../../core/engine/node.ts';
import { unique } from '../../core/util/collections.ts';
import { HELPER_PREFIX } from '../../platform/logins/formats.ts';
import { DEFAULT_DOCKER_HOST, ENDPOINT_FORMS, parseEndpoint } from '../engine/endpoint.ts';

export const DEFAULT_NVIDIA_RUNTIME = 'nvidia';
/** A timer cannot wait for much longer. */
const LONGEST_DELAY_MS = 24 * 86_400_000;

/** A list may also be text with commas, as the flat keys have it. */
function commaList<T>(item: z.ZodType<T>): z.ZodType<T[]> {
  const split = (text: string): string[] => text.split(',').filter((part) => part.trim() !== '');
  return z.preprocess((input) => (typeof input === 'string' ? split(input) : input), listOf(item));
}

const capability = anyText.transform((text, context) => {
  const [name, names] = [capabilityName(text), [ALL, DEFAULT, ...CAPABILITIES]];
  if (names.includes(name)) return name === DEFAULT ? DEFAULT_CAPABILITIES : [name];
  const message = `expected a Linux capability or ALL, not ${shown(text)}; did you mean "${nearest(name, names)}"?`;
  context.addIssue({ code: 'custom', message });
  return z.NEVER;
});

const devicePattern = matching('a pattern such as /dev/ttyUSB*', /^(\/|\*\*?$)/).transform((pattern) =>
  pattern === '*' ? '**' : pattern,
);

const path = matching('a path', /^[^\0]+$/);

export const NodeConfig = block({
  endpoint: scalar(ENDPOINT_FORMS, (text) => parseEndpoint(text) && text).default(DEFAULT_DOCKER_HOST),
  tls: block({ cert: path.optional(), key: path.optional(), ca: path.optional() })
    .refine(({ cert, key }) => !cert === !key, 'expected both cert and key, or neither')
    .prefault({}),
  auth: block({
    config: path.optional(),
    /** The program's whole name. */
    helper: matching(`the name of a ${HELPER_PREFIX}* program, such as ecr-login`, /^\w[\w.-]*$/)
      .transform((name) => (name.startsWith(HELPER_PREFIX) ? name : HELPER_PREFIX + name))
      .optional(),
  }).prefault({}),
  gc: block({
    image: yesOrNo.default(true),
    /** In milliseconds. */
    image_delay: duration.refine((ms) => ms <= LONGEST_DELAY_MS, 'expected 24 days at most').default(180_000),
    container: yesOrNo.default(true),
  }).prefault({}),
  volumes: block({
    enabled: yesOrNo.default(DEFAULT_POLICY.Volumes),
    selinuxlabel: choice('z', 'Z').optional(),
  }).prefault({}),
  allow_privileged: yesOrNo.default(DEFAULT_POLICY.AllowPrivileged),
  /** Lets the cluster's admins run commands in tasks, and copy files to and from them. */
  allow_exec: yesOrNo.default(true),
  allow_caps: commaList(capability)
    .transform((names) => unique(names.flat()))
    .default(DEFAULT_POLICY.AllowCaps),
  allow_devices: commaList(devicePattern).default(DEFAULT_POLICY.AllowDevices),
  nvidia_runtime: matching("a runtime's name", /^\S+$/).default(DEFAULT_NVIDIA_RUNTIME),
  /** Holds the archives that the `load` option may name. */
  load_dir: path.optional(),
  /** Lets services install engine plugins. */
  experimental: yesOrNo.default(false),
  csi_plugins: mapOf(matching('a socket such as unix:///run/csi/ebs.sock', /^unix:\/\/\/.+$/)).default({}),
});
/** Once it is loaded, its paths are absolute. */
export type NodeConfig = z.infer<typeof NodeConfig>;

export const DEFAULT_CONFIG: NodeConfig = NodeConfig.parse({});

/** The names that Nomad's client options have for the same settings. */
export const FLAT_KEYS = new Map([
  ['docker.endpoint', 'endpoint'],
  ['docker.tls.cert', 'tls.cert'],
  ['docker.tls.key', 'tls.key'],
  ['docker.tls.ca', 'tls.ca'],
  ['docker.auth.config', 'auth.config'],
  ['docker.auth.helper', 'auth.helper'],
  ['docker.cleanup.image', 'gc.image'],
  ['docker.cleanup.image.delay', 'gc.image_delay'],
  ['docker.cleanup.container', 'gc.container'],
  ['docker.volumes.enabled', 'volumes.enabled'],
  ['docker.volumes.selinuxlabel', 'volumes.selinuxlabel'],
  ['docker.privileged.enabled', 'allow_privileged'],
  ['docker.caps.whitelist', 'allow_caps'],
  ['docker.nvidia_runtime', 'nvidia_runtime'],
]);

export function policyOf({ allow_privileged, allow_caps, allow_devices, volumes }: NodeConfig): NodePolicy {
  return {
    AllowPrivileged: allow_privileged,
    AllowCaps: allow_caps,
    AllowDevices: allow_devices,
    Volumes: volumes.enabled,
  };
}

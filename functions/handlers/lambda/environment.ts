import { z } from 'zod';
import { Id } from '../../../core/util/ids.ts';

/** What the deployment tells every function. */
const Environment = z.object({
  STARLING_STAGE: z.string().min(1),
  STARLING_STATE_TABLE: z.string().min(1),
  STARLING_CHATTER_TABLE: z.string().min(1),
  STARLING_WORK_QUEUE_URL: z.url({ protocol: /^https?$/ }),
  // A queue's name has at most 80 characters, and a node's ID and ".fifo" take 30.
  STARLING_NODE_QUEUE_PREFIX: z.string().regex(/^[\w-]{1,50}$/, 'expected up to 50 letters, digits and hyphens'),
  STARLING_NODE_ROLE_ARN: z.string().regex(/^arn:[\w-]+:iam::\d{12}:role\/.+$/, "expected a role's ARN"),
  STARLING_CLUSTER_KEY: z.string().regex(/^[A-Za-z0-9+/]{43}=$/, 'expected 32 bytes in base64'),
  STARLING_KEY_PARAMETERS: z.string().regex(/^(\/[\w.-]+)+$/, 'expected a path in Parameter Store'),
  STARLING_FIRST_ADMIN_SECRET: Id,
  STARLING_ALLOW_REGISTRY: z.string().default(''),
  STARLING_DEFAULT_ADDR_POOL: z.string().optional(),
  STARLING_DEFAULT_ADDR_POOL_MASK_LENGTH: z.string().optional(),
  STARLING_AUDIT_DAYS: z.string().optional(),
  STARLING_LOG_LEVEL: z.enum(['debug', 'info', 'warn', 'error']).default('info'),
  AWS_REGION: z.string().min(1),
});
type Environment = z.infer<typeof Environment>;

/** Lambda itself sets the region. */
export type DeployedVariable = Exclude<keyof Environment, 'AWS_REGION' | 'STARLING_LOG_LEVEL'>;

export function readEnvironment(variables: Record<string, string | undefined>): Environment {
  const environment = Environment.safeParse(variables);
  if (environment.success) return environment.data;
  throw new Error(`this function's environment is wrong, so deploy again:\n${z.prettifyError(environment.error)}`);
}

/** Where the API's package has the dashboard's files. */
export const DASHBOARD_FOLDER = 'dashboard';

import { ID_LENGTH } from '../../core/util/ids.ts';
import { NODE_ACTIONS } from '../../functions/queues/limits.ts';

const FOURTEEN_DAYS_IN_SECONDS = 14 * 24 * 3600;
const MAX_QUEUE_NAME_LENGTH = 80;

/** The tag that lets a role hand out access to the nodes' queues. */
const ISSUER_TAG = 'starling:issues-access-to';

export interface WorkQueues {
  work: sst.aws.Queue;
  /** Of both that queue and the stream, so that one alarm sees them all. */
  deadLetters: sst.aws.Queue;
}

export function createWorkQueues(): WorkQueues {
  // Under another name, a deployment would replace the queue and lose what it holds.
  const deadLetters = new sst.aws.Queue('WorkDeadLetters', {
    transform: { queue: { messageRetentionSeconds: FOURTEEN_DAYS_IN_SECONDS } },
  });
  return {
    // Longer than the function may run, and not much longer, since failed work waits this long for its next try.
    work: new sst.aws.Queue('Work', { visibilityTimeout: '90 seconds', dlq: { queue: deadLetters.arn, retry: 5 } }),
    deadLetters,
  };
}

/** The API makes a node's queue when the node joins, so only the rules for them are deployed. */
export interface NodeQueues {
  prefix: string;
  /** Matches the queue of any node of this cluster, and of no cluster whose prefix merely starts the same. */
  arnPattern: $util.Output<string>;
  role: aws.iam.Role;
  issuerTags: Record<string, string>;
}

export function defineNodeQueues(): NodeQueues {
  const prefix = `${$app.name}-${$app.stage}-node-`;
  const namePattern = `${prefix}${'?'.repeat(ID_LENGTH)}.fifo`;
  if (namePattern.length > MAX_QUEUE_NAME_LENGTH || !/^[\w-]+$/.test($app.stage)) {
    const longest = MAX_QUEUE_NAME_LENGTH - namePattern.length + $app.stage.length;
    throw new Error(`The stage names queues, so give --stage at most ${longest} letters, digits and hyphens.`);
  }
  const { partition } = aws.getPartitionOutput();
  const { accountId } = aws.getCallerIdentityOutput();
  const arnPattern = $interpolate`arn:${partition}:sqs:${aws.getRegionOutput().region}:${accountId}:${namePattern}`;

  const role = new aws.iam.Role('NodeRole', {
    description: "Assumed by Starling's API for a node, and narrowed to that node's queue",
    // By tag, because the API's role names this one in its policy, and the two cannot each be made first.
    assumeRolePolicy: policyOf({
      Action: 'sts:AssumeRole',
      Principal: { AWS: $interpolate`arn:${partition}:iam::${accountId}:root` },
      Condition: { StringEquals: { [`aws:PrincipalTag/${ISSUER_TAG}`]: prefix } },
    }),
  });
  new aws.iam.RolePolicy('NodeRolePolicy', {
    role: role.name,
    policy: policyOf({ Action: NODE_ACTIONS, Resource: arnPattern }),
  });
  return { prefix, arnPattern, role, issuerTags: { [ISSUER_TAG]: prefix } };
}

function policyOf(statement: object): $util.Output<string> {
  return $jsonStringify({ Version: '2012-10-17', Statement: [{ Effect: 'Allow', ...statement }] });
}

import type { Functions } from './functions.ts';
import type { WorkQueues } from './queues.ts';

type Alarm = Omit<aws.cloudwatch.MetricAlarmArgs, 'comparisonOperator'>;

/** In three minutes of five, since one failure is retried and needs nobody. */
const REPEATEDLY = { statistic: 'Sum', threshold: 0, evaluationPeriods: 5, datapointsToAlarm: 3 };

/** Our own errors, a handler that threw, and what Lambda says of a function that crashed, timed out or did not start. */
const FAILURE_LINE = `{ ${[
  '$.level = "error"',
  '$.level = "ERROR"',
  '$.record.status = "error"',
  '$.record.status = "failure"',
  '$.record.status = "timeout"',
].join(' || ')} }`;

/** Gives the topic that hears when an alarm is raised or cleared. */
export function createAlarms(functions: Functions, { deadLetters }: WorkQueues): aws.sns.Topic {
  const topic = new aws.sns.Topic('Alarms');
  const raiseAbove = (name: string, alarm: Alarm): void => {
    new aws.cloudwatch.MetricAlarm(`${name}Alarm`, {
      comparisonOperator: 'GreaterThanThreshold',
      period: 60,
      treatMissingData: 'notBreaching',
      alarmActions: [topic.arn],
      okActions: [topic.arn],
      ...alarm,
    });
  };

  raiseAbove('DeadLetters', {
    alarmDescription:
      'The Work or Stream function gave up on something. Read its log, then purge the dead-letter queue.',
    namespace: 'AWS/SQS',
    metricName: 'ApproximateNumberOfMessagesVisible',
    dimensions: { QueueName: deadLetters.nodes.queue.name },
    statistic: 'Maximum',
    threshold: 0,
    evaluationPeriods: 1,
  });

  raiseAbove('StreamLag', {
    alarmDescription: 'Changes have been reaching the controllers over 30 s late.',
    namespace: 'AWS/Lambda',
    metricName: 'IteratorAge',
    dimensions: { FunctionName: functions.Stream.name },
    statistic: 'Maximum',
    threshold: 30_000,
    evaluationPeriods: 3,
  });

  // An alarm is billed for each metric that it watches, so the four logs feed one. A filter cannot give a fixed dimension.
  const failures = { namespace: `Starling/${$app.stage}`, name: 'Failures' };
  for (const [name, { nodes }] of Object.entries(functions)) {
    new aws.cloudwatch.LogMetricFilter(`${name}Failures`, {
      logGroupName: nodes.logGroup.apply((group) => group?.name ?? $output('')),
      pattern: FAILURE_LINE,
      metricTransformation: { ...failures, value: '1' },
    });
  }
  raiseAbove('Failures', {
    alarmDescription: 'Functions keep failing. Search their logs for "level":"error", ERROR and platform.report.',
    namespace: failures.namespace,
    metricName: failures.name,
    ...REPEATEDLY,
  });

  // A throttled request runs no code, so it is no error and leaves no log. The other functions' work only waits.
  raiseAbove('ApiThrottles', {
    alarmDescription: "Lambda is turning requests away, heartbeats too. Raise the account's quota of concurrency.",
    namespace: 'AWS/Lambda',
    metricName: 'Throttles',
    dimensions: { FunctionName: functions.Api.name },
    ...REPEATEDLY,
  });
  return topic;
}

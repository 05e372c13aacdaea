import { runner, sweepController } from '../app/controllers.ts';
import { countPending } from './lambda/metrics.ts';
import { awsContext } from './lambda/wiring.ts';

/** The schedule asks for a part of the cluster. An operator may invoke it with `{"everything":true}`. */
export async function handler(event: { everything?: unknown } | null): Promise<void> {
  const context = await awsContext();
  const failed = await runner.performAll(context, [sweepController.work({ everything: event?.everything === true })]);
  const pending = await countPending(context);
  // A metric is billed for each hour in which it has a value, even zero.
  if (pending > 0) context.measure('PendingTasks', [pending]);
  // Throwing is what the alarm on errors sees.
  if (failed.length > 0) throw new Error(`the sweep left work undone: ${JSON.stringify(failed.slice(0, 10))}`);
}
